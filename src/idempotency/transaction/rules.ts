// What code that was written for several connections cannot have on one. Each rule ends in a refusal.
import type { QueryRunner } from 'typeorm';
import { ISOLATIONS, type Isolation } from '../options.js';
import { stateOf } from './runner-state.js';
import { changesSession, isSureToCommit, type Statement } from './statements.js';
import type { Transaction } from './transaction.js';

const isStricter = (a: Isolation, b: Isolation) => ISOLATIONS.indexOf(a) > ISOLATIONS.indexOf(b);

const ONE_TRANSACTION = "Put one transaction around the whole handler, or name the route's isolation";

/** MySQL has one isolation level and one snapshot for a whole transaction. */
export class IsolationRules {
  /** Unset until the transaction has begun. */
  level?: Isolation;
  /** The runner of the app's transaction that gave the level, until that transaction ends. */
  owner?: QueryRunner;
  private snapshotTaker?: QueryRunner;
  /** A read would now miss rows that were committed while a lock was waited for. */
  private isStale = false;
  /** The same, for the other runners while the owner's transaction is open. */
  private isStaleForOthers = false;

  constructor(
    private readonly transaction: Transaction,
    /** The route's own choice. */
    readonly named: Isolation | undefined,
  ) {}

  /** Whether the level was chosen by the app's first transaction, so that the rest of the handler does not expect it. */
  private get isBorrowed(): boolean {
    return !this.named && this.level !== undefined && this.level !== 'READ COMMITTED';
  }

  begun(level: Isolation | undefined, owner?: QueryRunner): void {
    this.level = level;
    this.snapshotTaker = undefined;
    this.setOwner(owner);
  }

  setOwner(owner: QueryRunner | undefined): void {
    this.owner = owner;
    this.isStale = this.isStaleForOthers = false;
  }

  /** Whether a plain read of a runner that is in no transaction goes to the app's pool, as it would without us. */
  readsOutside(isFromTypeorm: boolean): boolean {
    if (!this.level) return isFromTypeorm && !this.named;
    // A check that a lock guards must see the latest rows. An outer interceptor may be holding the pool's last connection.
    return this.isStaleForOthers && !this.transaction.hasWritten && !stateOf(this.owner!).own;
  }

  /** For an app's transaction that can only be a savepoint. `alone` is the level that it has without us. */
  checkFurther(asked: Isolation | undefined, alone: Isolation): void {
    const { named, level, transaction } = this;
    if (named && asked && isStricter(asked, named))
      throw transaction.refuse(
        `it began a ${asked} transaction on a route whose isolation is ${named}`,
        `Set the route's isolation to ${asked}`,
      );
    if (!named && (level !== 'READ COMMITTED' || isStricter(alone, level)))
      throw transaction.refuse(
        `it began a ${alone} transaction after its work had begun as ${level}, and a savepoint has no snapshot or gap locks of its own`,
        ONE_TRANSACTION,
      );
  }

  check(runner: QueryRunner, { reads, locks, writes }: Statement, isInSave: boolean): void {
    if (!this.isBorrowed) return;
    const { owner } = this;
    const isAffected = !owner || runner === owner;
    // Alone, the owner would take its snapshot at its own first read, which may follow its lock.
    const hasEarlySnapshot = !owner || (!writes && (this.snapshotTaker ?? owner) !== owner);
    this.isStale ||= locks && isAffected && hasEarlySnapshot;
    this.isStaleForOthers ||= locks && owner !== undefined && this.snapshotTaker !== undefined;
    if (reads && isAffected && this.isStale && !isInSave)
      throw this.transaction.refuse(
        `it read after a write or a lock, and would have got the old snapshot of a ${this.level} transaction`,
        owner ? "Make every read in that transaction through the transaction's own manager" : ONE_TRANSACTION,
      );
    if (reads) this.snapshotTaker ??= runner;
  }
}

/** A connection has one set of variables and named locks, and one memory of its last statement. */
export class SessionRules {
  private lastSetter?: QueryRunner;
  private lastWriter?: QueryRunner;
  private lastSender?: QueryRunner;

  constructor(private readonly transaction: Transaction) {}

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
      if (transaction.hasWritten && /\bRELEASE_(LOCK|ALL_LOCKS)\b/i.test(text))
        throw transaction.refuse(
          'it released a named lock before its writes were committed',
          'Leave RELEASE_LOCK out: named locks are released when the transaction ends',
        );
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
}
