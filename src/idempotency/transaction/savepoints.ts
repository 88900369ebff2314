import type { QueryRunner } from 'typeorm';
import { identifier, sql } from '../../shared/mysql/sql.js';
import type { JoinedTransaction } from './joined-transaction.js';
import { checkFurther } from './rules.js';
import { stateOf } from './runner-state.js';
import { currentScope, type Scope } from './scope.js';
import type { Statement } from './statements.js';
import type { Listener, Listeners } from './transaction.js';

/** What begins a savepoint: TypeORM's `save` or `insert`, `manager.transaction`, `startTransaction` or an outer interceptor. */
type Origin = 'save' | 'callback' | 'runner' | 'outer';

/** How many writes and listeners there were at a point that the app may roll back to. */
type Mark = [writes: number, listeners: number];

const nameAt = (depth: number) => identifier(`onceover_${depth}`);

/**
 * A transaction that the app begins inside ours. That of a `save` or a callback is made as its call starts, and is
 * kept in the async context, so the context tells which code is part of it.
 */
export class Savepoint {
  /** Unset until it begins, which that of an `insert` may never do. */
  runner?: QueryRunner;
  /** Nothing came before it, so a ROLLBACK undoes it and MySQL needs no savepoint. */
  isFirst = false;
  ending?: 'commit' | 'rollback';
  /** Its start, under no name, and the points that the app has named in SAVEPOINT statements. */
  readonly marks = new Map<string, Mark>();
  private readonly queue: (() => void)[] = [];
  private served = 0;

  constructor(
    readonly origin: Origin,
    /** typeorm-transactional gives its runner to every repository, so another runner is meant to be independent. */
    public reroutesRepositories = false,
    readonly caller = currentScope()?.call,
    readonly listeners: Listeners = [],
  ) {}

  get hasWaiters(): boolean {
    return this.queue.length > this.served + 1;
  }

  /** Waits for the connection. Each statement takes it in order, and a savepoint inside keeps it until its end. */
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

  /** Whether the code of `scope` is surely part of it. */
  holds({ call }: Scope): boolean {
    while (call && call !== this) call = call.caller;
    return call !== undefined || this.origin === 'outer';
  }

  /**
   * Whether the code of `scope` may be part of it. A `startTransaction()` has no callback, so any code may be, until its
   * runner locks rows in the async context that began it. Other code must then wait, as it would for those locks.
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
  /** The one at the bottom stands for our own transaction. */
  readonly stack = [new Savepoint('runner', false, undefined, this.transaction.listeners)];
  /** The writes made in savepoints and not undone. An independent one is meant to outlast a rollback around it. */
  readonly writes: { runner: QueryRunner; isIndependent: boolean }[] = [];

  constructor(private readonly transaction: JoinedTransaction) {}

  /** The savepoint that the code of `scope` is in, or nothing if that has been rolled back. */
  around(scope: Scope): Savepoint | undefined {
    for (let { call } = scope; call; call = call.caller) if (call.ending === 'rollback') return undefined;
    return this.stack.findLast((open) => open.origin === 'runner' || open.holds(scope));
  }

  /** Resolves to the innermost one that `isInside` accepts, once it is on top and the connection is free. The caller releases it. */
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
    const isApps = !isNested && savepoint.origin !== 'save';
    const parent = await this.take(
      (open) => open.runner === runner || (isApps ? open.holds(scope) : open.mayHold(scope)),
    );
    savepoint.isFirst = !transaction.level && !transaction.policy.isolation && !isNested;
    savepoint.marks.set('', [this.writes.length, 0]);
    if (!transaction.level) await transaction.start(runner, isApps);
    if (!savepoint.isFirst) {
      if (isApps) checkFurther(transaction, state.isolation);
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
    if (sets) savepoint.marks.set(sets, [this.writes.length, savepoint.listeners.length]);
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

  /** Forgets the writes that a rollback to `mark` has undone, and gives the listeners that must hear of it. */
  private undo({ runner, marks, listeners }: Savepoint, mark: string): Listeners {
    const [writesBefore, listenersBefore] = marks.get(mark) ?? [Infinity, Infinity];
    if (this.writes.splice(writesBefore).some((write) => runner && write.runner !== runner))
      throw this.transaction.refuse(
        "it rolled back a transaction of its own that held another runner's write, as one under REQUIRES_NEW or NOT_SUPPORTED is",
        "Make that write through the transaction's manager, or in outsideTransaction() if it must stay",
      );
    return listeners.splice(listenersBefore);
  }
}
