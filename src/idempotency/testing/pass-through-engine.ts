import type { EntityManager } from 'typeorm';
import type { ResultCache } from '../result-cache/result-cache.js';
import { Events } from '../core/events.js';
import { PendingWork } from '../core/pending-work.js';
import { UnrecordedExecution } from '../core/unrecorded-execution.js';

const NO_MANAGER = new Proxy({} as EntityManager, {
  get(_target, name) {
    throw new Error(
      `The handler used manager.${String(name)}. Pass a mock of it: new PassThroughEngine({ manager })`,
    );
  },
});

/**
 * Stands in for `IdempotencyEngine` in an app's tests. It needs no database and protects nothing:
 * every call runs, with or without a key, and `ResultCache` always misses.
 */
export class PassThroughEngine {
  readonly isPassThrough = true;
  readonly cache: Pick<ResultCache, 'get' | 'set' | 'delete'> = {
    get: () => Promise.resolve(undefined),
    set: () => Promise.resolve(),
    delete: () => Promise.resolve(0),
  };
  readonly events = new Events(console);
  readonly pending = new PendingWork(0, console);
  readonly settings = { handleSignals: false };
  private readonly manager: EntityManager;

  /** `manager` is what `transaction` and `onCommit` hand to the handler's functions. */
  constructor({ manager = NO_MANAGER }: { manager?: Partial<EntityManager> } = {}) {
    this.manager = manager as EntityManager;
  }

  unrecordedExecution(): UnrecordedExecution {
    return new UnrecordedExecution((work) => work(this.manager), this.manager);
  }

  startWatching(): void {}

  async close(): Promise<void> {}
}
