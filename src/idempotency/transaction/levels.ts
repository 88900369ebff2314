import type { QueryRunner } from 'typeorm';
import type { Session } from '../../shared/mysql/session.js';

export type Fate = 'committed' | 'rolled back' | 'in doubt';

/** Something that stands or falls with a transaction. */
export interface Participant {
  /** Its last writes, just before the COMMIT. It throws to stop the commit. */
  prepare?(session: Session): Promise<void>;
  settle?(fate: Fate): unknown;
}

/** A transaction that the app began inside ours. */
export class Level {
  /** Its number, from its first write on. A level that only reads needs no savepoint. */
  savepoint?: number;
  /** No statement came before it, so a ROLLBACK can stand in for its savepoint. */
  isFirst = false;
  wrote = false;
  /** Other work has written since its savepoint. */
  overlapped = false;
  readonly participants: Participant[] = [];
  /** Its locking reads, with their parameters. */
  readonly locks = new Set<string>();
  /** Called when it ends. */
  readonly waiters: (() => void)[] = [];

  constructor(
    readonly runner: QueryRunner,
    readonly parent: Level | undefined,
  ) {}
}

/** The open levels of one transaction, and which statement belongs to which. */
export class Levels {
  /** In the order in which they began. */
  private readonly open: Level[] = [];

  get size(): number {
    return this.open.length;
  }

  all(): Level[] {
    return [...this.open];
  }

  topOf(runner: QueryRunner): Level | undefined {
    return this.open.findLast((level) => level.runner === runner);
  }

  /** The levels around a statement of `runner` in the callback of `ambient`, outermost first. */
  around(runner: QueryRunner | undefined, ambient: Level | undefined): Level[] {
    if (this.open.length === 0) return [];
    const found = new Set<Level>();
    for (const start of [runner && this.topOf(runner), ambient])
      for (let level = start; level; level = level.parent) found.add(level);
    return this.open.filter((level) => found.has(level));
  }

  begin(runner: QueryRunner, ambient: Level | undefined): Level {
    const level = new Level(runner, this.around(runner, ambient).at(-1));
    this.open.push(level);
    return level;
  }

  /** Returns the open level that takes over its work, if that is not the transaction itself. */
  end(level: Level): Level | undefined {
    this.open.splice(this.open.indexOf(level), 1);
    for (const wake of level.waiters) wake();
    return this.around(undefined, level.parent).at(-1);
  }

  /**
   * A connection never waits for its own locks, so a level that repeats another's locking read must be made
   * to. Returns that other level, or else notes the read.
   */
  lock(runner: QueryRunner, own: readonly Level[], read: string): Level | undefined {
    const holder = this.open.find((level) => level.locks.has(read) && !own.includes(level));
    if (!holder) (own.find((level) => level.runner === runner) ?? own.at(-1))?.locks.add(read);
    return holder;
  }

  /** Notes a statement that belongs to `own`. A ROLLBACK for any other level would give up its locks. */
  noteStatement(own: readonly Level[], locks: boolean): void {
    for (const level of this.open) {
      if (!level.isFirst || own.includes(level)) continue;
      if (level.savepoint === undefined) level.isFirst = false;
      else level.overlapped ||= locks;
    }
  }

  /**
   * Notes a write that belongs to `own`, while others are still on their way. Returns the savepoints that
   * must be set before it. Numbers are reused, since MySQL searches its savepoints one by one.
   */
  noteWrite(own: readonly Level[], underWay: readonly (readonly Level[])[]): number[] {
    const savepoints: number[] = [];
    for (const level of this.open) {
      if (!own.includes(level)) {
        level.overlapped ||= level.savepoint !== undefined;
      } else if (level.savepoint === undefined) {
        let number = 1;
        while (this.open.some(({ savepoint }) => savepoint === number)) number++;
        level.savepoint = number;
        if (!level.isFirst) savepoints.push(number);
        level.overlapped = underWay.some((levels) => !levels.includes(level));
      }
    }
    return savepoints;
  }

  /** MySQL has dropped the savepoints of the levels inside one that was rolled back. */
  undoInside(outer: Level): void {
    for (const level of this.open) {
      for (let parent = level.parent; parent; parent = parent.parent)
        if (parent === outer) [level.savepoint, level.wrote] = [undefined, false];
    }
  }
}
