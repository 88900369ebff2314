/** MySQL gave no answer in time. A write that ends this way may or may not have been committed. */
export class DatabaseUnavailableError extends Error {
  override readonly name = 'DatabaseUnavailableError';

  constructor(readonly reason: string) {
    super(`MySQL is unavailable (${reason})`);
  }
}

/**
 * - `contention`: the work was not applied, and the connection is fine.
 * - `connection`: this connection is of no more use, and a commit on it is in doubt.
 * - `rejected`: repeating would fail the same way.
 */
export type Failure = 'contention' | 'connection' | 'rejected';

const CONTENTION = new Set([
  1205, // lock wait timeout
  1213, // deadlock
  3101, // Group Replication rolled the transaction back at certification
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
  1290, // read only: a primary that was demoted
  1317, // the statement was killed
  1792, // read-only transaction
  1836, // read-only mode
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
  const { errno = 0, fatal } = driverErrorOf(error);
  if (CONTENTION.has(errno)) return 'contention';
  return fatal || CONNECTION.has(errno) ? 'connection' : 'rejected';
}

export function isDuplicateKey(error: unknown): boolean {
  return driverErrorOf(error).errno === 1062;
}

export function isMissingTable(error: unknown): boolean {
  return driverErrorOf(error).errno === 1146;
}

/** Safe to log: MySQL's messages quote the values of a statement, so only their codes are given. */
export function describeError(error: unknown): string {
  const { code, errno, sqlState } = driverErrorOf(error);
  if (sqlState !== undefined) return code ?? `MySQL error ${errno}`;
  if (error instanceof DatabaseUnavailableError) return error.reason;
  return code ?? String(error);
}
