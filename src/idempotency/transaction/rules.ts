// An app's code expects several connections, and inside our transaction it gets one. These rules refuse the transaction
// where that would change a result.
import type { QueryRunner } from 'typeorm';
import { sql } from '../../shared/mysql/sql.js';
import { ISOLATIONS, type Isolation } from '../options.js';
import type { JoinedTransaction } from './joined-transaction.js';
import { stateOf } from './runner-state.js';
import { changesSession, isSureToCommit, type Statement } from './statements.js';

const isStricter = (a: Isolation, b: Isolation) => ISOLATIONS.indexOf(a) > ISOLATIONS.indexOf(b);

const RELEASES_LOCK = /\bRELEASE_(LOCK|ALL_LOCKS)\b/i;
const CALLED_NAME = /(?<=\bCALL\s+(?:\S+\.)?`?)[\w$]+|[\w$]+(?=`?\s*\()/gi;

const ONE_TRANSACTION = "Put one transaction around the whole handler, or name the route's isolation";

/** Refuses an app's transaction whose isolation a savepoint cannot give. `asked` is the level that it names, if any. */
export function checkSavepointIsolation(transaction: JoinedTransaction, asked: Isolation | undefined): void {
  const { level, policy } = transaction;
  const alone = asked ?? transaction.defaultIsolation;
  if (policy.isolation && asked && isStricter(asked, policy.isolation))
    throw transaction.refuse(
      `it began a ${asked} transaction on a route whose isolation is ${level}`,
      `Set the route's isolation to ${asked}`,
    );
  if (!policy.isolation && (level !== 'READ COMMITTED' || isStricter(alone, level)))
    throw transaction.refuse(
      `it began a ${alone} transaction after its work had begun as ${level}, and a savepoint has no snapshot or gap locks of its own`,
      ONE_TRANSACTION,
    );
}

/** MySQL has one snapshot for a whole transaction, so work beside or after the app's first one may read old rows. */
export class SnapshotRules {
  private snapshotTaker?: QueryRunner;
  /** A read would now miss rows that were committed while a lock was waited for. */
  private isStale = false;
  /** Like `isStale`, for reads by other runners while the transaction of `owner` is open. */
  private isStaleForOthers = false;

  constructor(
    private readonly transaction: JoinedTransaction,
    /** The runner whose transaction began ours and chose its isolation level. It is unset once that transaction ends. */
    private owner: QueryRunner | undefined,
  ) {}

  /** Whether the other runners' plain reads go to the app's pool, as they would without us. */
  get othersReadOutside(): boolean {
    // A read that follows a lock must see the latest rows, so it goes to the pool. It cannot if it must see our writes,
    // or if an outer interceptor's transaction may be holding the pool's last connection.
    return this.isStaleForOthers && !this.transaction.hasWritten && !stateOf(this.owner!).own;
  }

  ownerEnded(): void {
    this.owner = undefined;
    this.isStale = this.isStaleForOthers = false;
  }

  check(runner: QueryRunner, { reads, locks, writes }: Statement, isInSave: boolean): void {
    const { owner } = this;
    const isAffected = !owner || runner === owner;
    // Without us, the owner would take its snapshot at its own first read, which may come after its lock. If another
    // runner has read first, the snapshot is older than that.
    const hasEarlySnapshot = !owner || (!writes && (this.snapshotTaker ?? owner) !== owner);
    this.isStale ||= locks && isAffected && hasEarlySnapshot;
    this.isStaleForOthers ||= locks && owner !== undefined && this.snapshotTaker !== undefined;
    if (reads && isAffected && this.isStale && !isInSave)
      throw this.transaction.refuse(
        `it read after a write or a lock, and would have got the old snapshot of a ${this.transaction.level} transaction`,
        owner ? "Make every read in that transaction through the transaction's own manager" : ONE_TRANSACTION,
      );
    if (reads) this.snapshotTaker ??= runner;
  }
}

/** Query runners expect a session each, but here they share variables, named locks and `LAST_INSERT_ID()`. */
export class SessionRules {
  private lastSetter?: QueryRunner;
  private lastWriter?: QueryRunner;
  private lastSender?: QueryRunner;

  constructor(private readonly transaction: JoinedTransaction) {}

  check(runner: QueryRunner, text: string, statement: Statement, wasLastOurs: boolean): void {
    const { transaction } = this;
    const state = stateOf(runner);
    if (statement.isUnknown && isSureToCommit(text))
      throw transaction.refuse('it sent a statement that would commit', 'Run that in outsideTransaction()');
    if (state.hasSetSession && this.lastSetter !== runner)
      throw transaction.refuse(
        "a query runner's variables or settings are not those of the transaction's one connection",
        'Set them inside the handler, and finish with one runner before the next sets its own',
      );
    if (statement.usesSession) {
      if (transaction.hasWritten && RELEASES_LOCK.test(text)) throw this.refuseRelease();
      const isLate = /\b(ROW_COUNT|FOUND_ROWS)\s*\(/i.test(text)
        ? !statement.isUnknown && (wasLastOurs || (state.hasSent && this.lastSender !== runner))
        : /\bLAST_INSERT_ID\s*\(\s*\)/i.test(text) && state.hasSent && (this.lastWriter ?? runner) !== runner;
      if (isLate)
        throw transaction.refuse(
          'it asked for LAST_INSERT_ID(), ROW_COUNT() or FOUND_ROWS() after another statement had come between',
          "Use insertId or affectedRows from the statement's own result",
        );
      if (changesSession(text)) [this.lastSetter, state.hasSetSession] = [runner, true];
    }
    if (statement.writes) this.lastWriter = runner;
    this.lastSender = runner;
    state.hasSent = true;
  }

  /** For `strictTransactions`. MySQL does not report a lock that a stored routine has released, so only its source shows that. */
  async checkRoutines(text: string): Promise<void> {
    const routines = await this.transaction.database.rows<{ name: string; source: string | null }>(
      sql`SELECT LOWER(routine_name) name, routine_definition source FROM information_schema.routines
          WHERE routine_schema=DATABASE()`,
    );
    const reached = new Set([text]);
    for (const caller of reached) {
      if (caller !== text && RELEASES_LOCK.test(caller)) throw this.refuseRelease();
      const called: string[] = caller.toLowerCase().match(CALLED_NAME) ?? [];
      for (const { name, source } of routines) if (source && called.includes(name)) reached.add(source);
    }
  }

  private refuseRelease(): Error {
    return this.transaction.refuse(
      'it released a named lock before its writes were committed',
      'Leave RELEASE_LOCK out, of stored routines too: named locks are released when the transaction ends',
    );
  }
}
