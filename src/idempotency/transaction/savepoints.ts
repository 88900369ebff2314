import type { QueryRunner } from 'typeorm';
import type { Listener } from './transaction.js';

/** One call of `save`, `insert` or `manager.transaction`. The async context tells which code is part of it. */
export interface Call {
  parent?: Call;
  /** TypeORM itself chooses its statements, as in `save` and `insert`. */
  isSave: boolean;
  /** typeorm-transactional made it. */
  reroutesRepositories?: boolean;
  savepoint?: Savepoint;
}

/** A transaction that the app has begun inside ours. At the bottom of the stack, one stands for ours. */
export class Savepoint {
  /** Nothing came before it, so a ROLLBACK undoes it and MySQL needs no savepoint. */
  isFirst = false;
  /** An outer interceptor began it, so all of the handler's work is inside it. */
  isOuter = false;
  /** typeorm-transactional began it and gives its runner to every repository, so another runner is meant to be independent. */
  reroutesRepositories = false;
  /** It holds a write that the app meant to outlast a rollback around it, as under REQUIRES_NEW. */
  holdsIndependentWrite = false;
  ending?: 'commit' | 'rollback';
  readonly writers = new Set<QueryRunner>();
  private isTaken = false;
  private readonly waiters: (() => void)[] = [];
  private next = 0;

  /** There is no `call` after a bare `startTransaction()`, so the async context cannot tell which code is inside. */
  constructor(
    readonly runner?: QueryRunner,
    readonly call?: Call,
    readonly listeners: Listener[] = [],
  ) {}

  get hasWaiters(): boolean {
    return this.next < this.waiters.length;
  }

  /** Waits for the connection. Each statement takes it in order, and a savepoint inside keeps it until its end. */
  take(): Promise<void> | undefined {
    if (this.isTaken) return new Promise((resolve) => this.waiters.push(resolve));
    this.isTaken = true;
    return undefined;
  }

  release(): void {
    if (this.hasWaiters) return this.waiters[this.next++]!();
    this.isTaken = false;
    this.next = this.waiters.length = 0;
  }

  /** Whether the code of `call` is part of the call that began it. */
  encloses(call: Call | undefined): boolean {
    while (call && call !== this.call) call = call.parent;
    return call !== undefined || this.isOuter;
  }
}

/** The open savepoints of one transaction. Work that is not part of one waits until it has ended. */
export class Savepoints {
  readonly stack: Savepoint[];

  /** `listeners` are those of the whole transaction. */
  constructor(listeners: Listener[]) {
    this.stack = [new Savepoint(undefined, undefined, listeners)];
  }

  get top(): Savepoint {
    return this.stack.at(-1)!;
  }

  get hasWaiters(): boolean {
    return this.stack.some((savepoint) => savepoint.hasWaiters);
  }

  /** The innermost one that `isInside` accepts, or else the bottom. */
  find(isInside: (savepoint: Savepoint) => boolean): Savepoint {
    return this.stack.findLast((savepoint, index) => index === 0 || isInside(savepoint))!;
  }

  /** The savepoint that the code of `call` is in, or nothing if that has been rolled back. */
  around(call: Call | undefined): Savepoint | undefined {
    for (let outer = call; outer; outer = outer.parent)
      if (outer.savepoint?.ending === 'rollback') return undefined;
    return this.find((open) => !open.call || open.encloses(call));
  }

  /** Resolves to the savepoint that `find` gives, once it is on top and the connection is free. The caller releases it. */
  async take(isInside: (savepoint: Savepoint) => boolean): Promise<Savepoint> {
    for (;;) {
      const savepoint = this.find(isInside);
      await savepoint.take();
      if (!savepoint.ending) return savepoint;
      savepoint.release();
    }
  }

  /** Ends the one on top, and lets the work that waited for it go on. */
  pop(ending: 'commit' | 'rollback'): void {
    const ended = this.stack.pop()!;
    ended.ending = ending;
    if (ending === 'commit') {
      for (const listener of ended.listeners.splice(0)) this.top.listeners.push(listener);
      for (const writer of ended.writers) if (this.top.runner) this.top.writers.add(writer);
      this.top.holdsIndependentWrite ||= ended.holdsIndependentWrite;
    }
    this.top.release();
  }

  /** Ends them all, when the transaction has failed. Their listeners will hear of its rollback. */
  abandon(): void {
    while (this.stack.length > 1) {
      for (const listener of this.top.listeners.splice(0)) this.stack.at(-2)!.listeners.push(listener);
      this.pop('rollback');
    }
  }
}
