import { randomUUID } from 'node:crypto';
import type { EntityManager } from 'typeorm';
import { noHandleIn } from '../errors.js';
import type { Execution } from '../execution.js';

/** Runs `work` in a transaction. `step` is its name, if it is a step. */
export type Transact = <T>(work: (manager: EntityManager) => Promise<T>, step?: string) => Promise<T>;

/** What a handler gets when its call has no key: the same methods, and no record. */
export class UnrecordedExecution implements Execution {
  readonly id: string = randomUUID();
  readonly attempt = 1;
  readonly scope = '';
  readonly key = Buffer.alloc(0);
  released = false;
  private writes: ((manager: EntityManager) => unknown)[] = [];

  /** `handle` is given only where an app's tests have turned protection off. */
  constructor(
    private readonly transact: Transact,
    private readonly handle?: EntityManager,
  ) {}

  get tx(): EntityManager {
    if (!this.handle) throw noHandleIn('This handler');
    return this.handle;
  }

  async step<T>(_name: string, fn: () => T | Promise<T>): Promise<T> {
    return fn();
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    return this.transact(async (manager) => fn(manager), name);
  }

  onCommit<Item>(write: (manager: EntityManager, items: Item[]) => unknown, item?: Item): void {
    this.writes.push((manager) => write(manager, item === undefined ? [] : [item]));
  }

  release(): void {
    this.released = true;
    this.writes = [];
  }

  /** Makes the `onCommit` writes that have been added so far. */
  async commit(): Promise<void> {
    const writes = this.writes.splice(0);
    if (writes.length === 0) return;
    await this.transact(async (manager) => {
      for (const write of writes) await write(manager);
    });
  }
}
