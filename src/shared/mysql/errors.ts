/** MySQL is silent, read-only or busy, or our queue is full. A write that ends this way may have been committed. */
export class DatabaseUnavailableError extends Error {
  override readonly name: string = 'DatabaseUnavailableError';

  constructor(
    readonly reason: string,
    message = `MySQL is unavailable (${reason})`,
  ) {
    super(message);
  }
}

/** MySQL is there, but did not take this work now: something is locked, or has run out. Other work may go through. */
export class DatabaseBusyError extends DatabaseUnavailableError {
  override readonly name = 'DatabaseBusyError';

  constructor(reason: string) {
    super(reason, `MySQL is holding work up (${reason})`);
  }
}

/** Work that `Database` runs throws this to be rolled back and run again, because what it had assumed was wrong. */
export class TryAgain extends Error {}

/**
 * - `contention`: the work was not applied, and the connection is fine. It may be repeated at once.
 * - `trouble`: the server cannot do it for now, as with a full disk. An error that we do not know counts as this.
 * - `connection`: this connection is of no more use, and a commit on it is in doubt.
 * - `rejected`: the statement or its values are at fault, so repeating would fail the same way.
 */
export type Failure = 'contention' | 'trouble' | 'connection' | 'rejected';

const LOCK_WAIT_TIMEOUT = 1205;

const CONTENTION = new Set([
  1020, // MariaDB: a row has changed since the snapshot, and the transaction was rolled back
  LOCK_WAIT_TIMEOUT,
  1213, // deadlock, or a conflict with another node of Galera
  1412, // a table was altered after the snapshot
  3101, // Group Replication rolled the transaction back at certification
  8002, // TiDB: a write conflict after SELECT FOR UPDATE
  8022, // TiDB: the commit failed, and was rolled back
  8028, // TiDB: a table was altered during the transaction
  9007, // TiDB: a write conflict
]);

/** The SQLSTATE classes for faults of the server or the transaction, and the one for errors that have no class. */
const SERVER_STATES = /^(08|25|40|70|HY|XA)/;

/** Faults of a statement that have one of those classes all the same. */
const REJECTED = new Set([
  1093, // the target table is also read
  1111, // a misplaced aggregate
  1153, // the statement is larger than max_allowed_packet
  1175, // safe update mode
  1191, // no such full-text index
  1193, // no such variable
  1210, // wrong arguments to a function
  1221, // clauses that do not go together
  1267, // mixed collations
  1270, // mixed collations
  1271, // mixed collations
  1288, // a view that cannot be updated
  1300, // bytes that are not text
  1301, // a result larger than max_allowed_packet
  1348, // a column that cannot be updated
  1356, // a view of something that is gone
  1364, // a column has no default
  1366, // a value of the wrong type
  1369, // a view's check option
  1411, // a wrong value for a function
  1423, // a view's column has no default
  1442, // a trigger writes to its own table
  1449, // the definer of a trigger or view is gone
  1471, // a view that takes no inserts
  1525, // a wrong date or time
  1526, // no partition for the value
  1644, // the app's own SIGNAL, whatever its class
  1748, // a row outside the named partitions
  3065, // DISTINCT with an order by other columns
  3105, // a value for a generated column
  3572, // NOWAIT met a lock, which is the answer that it asks for
  3636, // recursion that is too deep
  3643, // a geometry with the wrong SRID
  3751, // a value too long for a functional index
  3819, // a check constraint
  3854, // text that the character set cannot hold
  3988, // text that the collation cannot hold
  8004, // TiDB: the transaction is too large
  8025, // TiDB: the row is too large
  8048, // TiDB: an isolation level that it lacks
]);

const READ_ONLY = new Set([
  1036, // the table is read-only, as all are with innodb_read_only
  1290, // a primary that was demoted
  1792, // read-only transaction
  1836, // read-only mode
  1874, // InnoDB is read-only
]);

const CONNECTION = new Set([
  1047, // a Galera node that is not ready
  1053, // the server is shutting down
  1152, // aborted connection
  1158, // network read error
  1159, // network read timeout
  1160, // network write error
  1161, // network write timeout
  1180, // error during COMMIT
  1317, // the statement was killed
  1927, // MariaDB: the connection was killed
  3100, // Group Replication: the member has left the group
  3169, // the session was killed
  3796, // Group Replication: the member is not online
  3797, // Group Replication: error while waiting for the group
  3798, // Group Replication: the plugin is stopping
  4031, // closed for inactivity
]);

interface DriverError {
  code?: string;
  errno?: number;
  fatal?: boolean;
  sqlState?: string;
  driverError?: DriverError;
}

function driverErrorOf(error: unknown): DriverError {
  const outer: DriverError = typeof error === 'object' && error !== null ? error : {};
  return outer.driverError ?? outer;
}

export function classify(error: unknown): Failure {
  if (error instanceof DatabaseUnavailableError) return 'connection';
  const { errno = 0, fatal, sqlState = '' } = driverErrorOf(error);
  if (CONTENTION.has(errno) || error instanceof TryAgain) return 'contention';
  if (fatal || CONNECTION.has(errno) || READ_ONLY.has(errno)) return 'connection';
  const isPassing = isTooManyConnections(error) || (SERVER_STATES.test(sqlState) && !REJECTED.has(errno));
  return isPassing ? 'trouble' : 'rejected';
}

/** Whether MySQL has answered that it did not make a write. After any other error, the write may have been committed. */
export function isNotWritten(error: unknown): boolean {
  return classify(error) === 'contention' || READ_ONLY.has(driverErrorOf(error).errno ?? 0);
}

/** Whether the error is MySQL's answer, and not the driver's or the app's. */
export function isServerError(error: unknown): boolean {
  return driverErrorOf(error).sqlState !== undefined;
}

function hasErrno(...errnos: number[]): (error: unknown) => boolean {
  return (error) => errnos.includes(driverErrorOf(error).errno ?? 0);
}

export const isLockWaitTimeout = hasErrno(LOCK_WAIT_TIMEOUT);
export const isTooManyConnections = hasErrno(1040, 1203, 1226);
export const isMissingTable = hasErrno(1146);
export const isDuplicateRow = hasErrno(1062);

/** NOWAIT has met a lock. MariaDB reports that as a timeout. */
export const isLockedNow = hasErrno(3572, LOCK_WAIT_TIMEOUT);

/** The table has a column or an index of that name already. */
export const isNameTaken = hasErrno(1060, 1061);

/** InnoDB rolls back the statement, and keeps the transaction. */
export const isTableFull = hasErrno(1114);

/** The user lacks a privilege on a table or a column. */
export const isDenied = hasErrno(1142, 1143);

/** The server will never run this statement. A strict Percona cluster says so with the catch-all error. */
export function isUnsupported(error: unknown): boolean {
  return isServerError(error) && (classify(error) === 'rejected' || driverErrorOf(error).errno === 1105);
}

/** Safe to log: MySQL's messages quote the values of a statement, so only their codes are given. */
export function describeError(error: unknown): string {
  const { code, errno, sqlState } = driverErrorOf(error);
  if (sqlState !== undefined) return code ?? `MySQL error ${errno}`;
  if (error instanceof DatabaseUnavailableError) return error.reason;
  return code ?? String(error);
}
