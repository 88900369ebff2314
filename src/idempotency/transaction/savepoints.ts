import type { QueryRunner } from 'typeorm';
import { identifier, sql } from '../../shared/mysql/sql.js';
import type { JoinedTransaction } from './joined-transaction.js';
import { checkSavepointIsolation } from './rules.js';
import { stateOf } from './runner-state.js';
import { currentScope, type Scope } from './scope.js';
import type { Statement } from './statements.js';
import type { Listener, Listeners } from './transaction.js';

/** What begins a savepoint: TypeORM's `save` or `insert`, `manager.transaction`, `startTransaction` or an outer interceptor. */
type Origin = 'save' | 'callback' | 'runner' | 'outer';

/** How many writes and listeners there were at a point that the app may roll back to. */
type Position = [writes: number, listeners: number];

const nameAt = (depth: number) => identifier(`onceover_${depth}`);

/**
 * A transaction that the app begins inside ours. For a `save` or a `manager.transaction`, this object is made as the
 * call starts and is kept in the async context, which shows what code is part of it.
 */
export class Savepoint {
  /** Unset until the app's transaction begins. An `insert` may never begin one. */
  runner?: QueryRunner;
  /** It began our transaction, so a full ROLLBACK undoes it and no SAVEPOINT statement is needed. */
  isFirst = false;
  ending?: 'commit' | 'rollback';
  /** Where a rollback can return to: the start, under '', and each savepoint that the app has named in raw SQL. */
  readonly positions = new Map<string, Position>();
  private readonly queue: (() => void)[] = [];
  private served = 0;

  constructor(
    readonly origin: Origin,
    /** typeorm-transactional gives its runner to every repository, so another runner is meant to be independent. */
    public reroutesRepositories = false,
    /** The `save` or `manager.transaction` that this one was called from. */
    readonly caller = currentScope()?.call,
    readonly listeners: Listeners = [],
  ) {}

  get hasWaiters(): boolean {
    return this.queue.length > this.served + 1;
  }

  /** Queues for the connection. A statement holds it until `release`, and a nested savepoint until its own end. */
  take(): Promise<void> {
    return new Promise((resolve) => this.queue.push(resolve) === 1 && resolve());
  }

  release(): void {
    if (this.hasWaiters) this.queue[++this.served]!();
    else this.served = this.queue.length = 0;
  }

  wakeAll(): void {
    for (const wake of this.queue) wake();
  }

  /** Whether the code of `scope` is certainly part of this savepoint. */
  holds({ call }: Scope): boolean {
    while (call && call !== this) call = call.caller;
    return call !== undefined || this.origin === 'outer';
  }

  /**
   * Whether the code of `scope` may be part of this savepoint. `startTransaction()` has no callback, so at first any
   * code may be. Once its runner has locked rows in the async context that began it, other code must wait, as it would
   * for those locks.
   */
  mayHold(scope: Scope): boolean {
    if (this.origin !== 'runner' || !this.runner) return this.holds(scope);
    return scope.begunOn === this.runner || !stateOf(this.runner).hasLockedInScope;
  }
}

/**
 * Runs the app's own transactions as savepoints, one at a time. Work that is not part of one waits until it has ended.
 * Any error here has failed the whole transaction, which wakes all that wait.
 */
export class Savepoints {
  /** The open savepoints, innermost last. The first entry stands for our own transaction. */
  readonly stack = [new Savepoint('runner', false, undefined, this.transaction.listeners)];
  /**
   * The writes that savepoints have made and not undone. `isIndependent` says that the app expects a write to survive a
   * rollback around it, as under REQUIRES_NEW.
   */
  readonly writes: { runner: QueryRunner; isIndependent: boolean }[] = [];

  constructor(private readonly transaction: JoinedTransaction) {}

  /** The savepoint that the code of `scope` is in, or nothing if that has been rolled back. */
  around(scope: Scope): Savepoint | undefined {
    for (let { call } = scope; call; call = call.caller) if (call.ending === 'rollback') return undefined;
    return this.stack.findLast((open) => open.origin === 'runner' || open.holds(scope));
  }

  /** Takes the connection in the innermost savepoint that `isInside` accepts. The caller must `release` that one. */
  async take(isInside: (savepoint: Savepoint) => boolean): Promise<Savepoint> {
    this.transaction.assertAlive();
    const savepoint = this.stack.findLast(isInside) ?? this.stack[0]!;
    await savepoint.take();
    this.transaction.assertAlive();
    return savepoint.ending ? this.take(isInside) : savepoint;
  }

  /** `isNested` says that the runner has a transaction open, and is only setting a savepoint in it. */
  async begin(runner: QueryRunner, isNested: boolean, isOuter = false): Promise<Savepoint> {
    const { transaction, stack } = this;
    const state = stateOf(runner);
    const scope = currentScope() ?? {};
    const call = isOuter || scope.call?.runner ? undefined : scope.call;
    const savepoint = call ?? new Savepoint(isOuter ? 'outer' : 'runner');
    savepoint.runner = runner;
    const isAppTransaction = !isNested && savepoint.origin !== 'save';
    const parent = await this.take(
      (open) => open.runner === runner || (isAppTransaction ? open.holds(scope) : open.mayHold(scope)),
    );
    savepoint.isFirst = !transaction.level && !transaction.policy.isolation && !isNested;
    savepoint.positions.set('', [this.writes.length, 0]);
    if (!transaction.level) await transaction.start(runner, isAppTransaction);
    if (!savepoint.isFirst) {
      if (isAppTransaction) checkSavepointIsolation(transaction, state.isolation);
      await transaction.control(sql`SAVEPOINT ${nameAt(stack.length)}`);
    }
    transaction.assertAlive();
    stack.push(savepoint);
    parent.listeners.push(savepoint.listeners);
    state.transaction = transaction;
    // An outer interceptor's transaction joins again, with its level, if the handler is retried.
    if (!state.own) state.isolation = undefined;
    return savepoint;
  }

  /** Resolves to false if the runner has no transaction open here. `onCommit` hears whether its writes last. */
  async end(runner: QueryRunner, ending: 'commit' | 'rollback', onCommit?: Listener): Promise<boolean> {
    const { transaction, stack } = this;
    const savepoint = await this.take((open) => open.runner === runner);
    if (!savepoint.runner) {
      savepoint.release();
      return false;
    }
    if (savepoint.isFirst && (ending === 'rollback' || !transaction.hasWritten)) await transaction.restart();
    else if (ending === 'rollback') await transaction.control(sql`ROLLBACK TO ${nameAt(stack.length - 1)}`);
    transaction.assertAlive();
    const undone = ending === 'rollback' ? this.undo(savepoint, '') : [];
    if (savepoint.isFirst) transaction.snapshot?.ownerEnded();
    if (onCommit) savepoint.listeners.push(onCommit);
    savepoint.ending = ending;
    stack.pop()!.wakeAll();
    stack.at(-1)!.release();
    const state = stateOf(runner);
    if (!state.givenTo && !stack.some((open) => open.runner === runner)) state.transaction = undefined;
    await transaction.tell(undone, 'rolled back');
    return true;
  }

  /** Call it after each write, with the savepoint that was taken for it. */
  noteWrite(savepoint: Savepoint, runner: QueryRunner, { sets, rollsBackTo }: Statement): void {
    if (sets) savepoint.positions.set(sets, [this.writes.length, savepoint.listeners.length]);
    if (rollsBackTo) void this.transaction.tell(this.undo(savepoint, rollsBackTo), 'rolled back');
    if (!savepoint.runner) return;
    // REQUIRES_NEW shows as a second runner's transaction inside the first's, and NOT_SUPPORTED as any second runner.
    const hasItsOwn = savepoint.runner === runner && savepoint.origin !== 'save';
    const isIndependent = this.stack.some(
      (open) =>
        open.runner !== runner && (open.reroutesRepositories || (hasItsOwn && open.origin === 'callback')),
    );
    this.writes.push({ runner, isIndependent });
  }

  /** Forgets the writes that a rollback to `name` has undone, and gives the listeners that must hear of it. */
  private undo({ runner, positions, listeners }: Savepoint, name: string): Listeners {
    const [writesBefore, listenersBefore] = positions.get(name) ?? [Infinity, Infinity];
    if (this.writes.splice(writesBefore).some((write) => runner && write.runner !== runner))
      throw this.transaction.refuse(
        "it rolled back a transaction of its own that held another runner's write, as one under REQUIRES_NEW or NOT_SUPPORTED is",
        "Make that write through the transaction's manager, or in outsideTransaction() if it must stay",
      );
    return listeners.splice(listenersBefore);
  }
}
