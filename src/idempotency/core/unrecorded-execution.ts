import { randomUUID } from 'node:crypto';
import type { EntityManager } from 'typeorm';
import { noStepsIn } from '../errors.js';
import type { Execution } from '../execution.js';
import type { Policy } from '../options.js';

export type Transact = <T>(work: (manager: EntityManager) => Promise<T>) => Promise<T>;

/** What a handler gets when its call has no key: the same methods, and no record. */
export class UnrecordedExecution implements Execution {
  readonly id: string = randomUUID();
  readonly attempt = 1;
  readonly scope = '';
  readonly key = Buffer.alloc(0);
  released = false;
  private writes: ((manager: EntityManager) => unknown)[] = [];

  constructor(
    readonly transact: Transact,
    private readonly policy?: Policy,
  ) {}

  async step<T>(_name: string, fn: () => T | Promise<T>): Promise<T> {
    if (this.policy?.mode === 'transactional') throw noStepsIn(this.policy.handler);
    return fn();
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    return this.step(name, () => this.transact(async (manager) => fn(manager)));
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
