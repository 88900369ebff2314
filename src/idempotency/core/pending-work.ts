import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { CHECK_MS, POLL_MS, RETRY_MS, STALL_MS } from '../durations.js';
import type { Mode, Policy } from '../options.js';
import { ArraySet } from './array-set.js';

const MAX_NAMED = 10;

/** Something that a shutdown waits for. `ownership` is set for an attempt and for each run of its handler. */
export interface Work {
  ownership?: { id: string; policy: Policy };
}

/** Knows what a shutdown must wait for, and repeats the writes that an outage refused. */
export class PendingWork {
  private readonly works = new ArraySet<Work>();
  private waits = 0;
  private readonly intakes = new Set<() => Promise<unknown>>();
  private stoppingSince?: number;
  private refusesAll = false;
  /** True once all the work that was running when the shutdown began has ended. */
  private hasCaughtUp = false;
  /**
   * The handlers that started during the shutdown and that enclose the running code. It is not used before a
   * shutdown.
   */
  private readonly lateHandlers = new AsyncLocalStorage<Work[]>();

  /** `graceMs` is how long a shutdown waits for MySQL to come back. */
  constructor(
    private readonly graceMs: number,
    private readonly log: Log,
  ) {}

  get isStopping(): boolean {
    return this.stoppingSince !== undefined;
  }

  /** Whether a shutdown is being held up. */
  get isWaiting(): boolean {
    return this.waits > 0;
  }

  /**
   * Whether a new handler may start. During a shutdown a plain one may not: the providers that it uses may be
   * closing, and the error that this causes would be stored.
   */
  admits(mode: Mode, mayBeNested = false): boolean {
    if (!this.isStopping || (!this.refusesAll && mode !== 'plain')) return true;
    if (!mayBeNested) return false;
    // A call of `run` may come from a handler that is being waited for, which must not fail for it.
    if (!this.hasCaughtUp) return [...this.works].some(({ ownership }) => ownership !== undefined);
    return (this.lateHandlers.getStore() ?? []).some(
      (caller) => this.works.has(caller) && (mode !== 'plain' || caller.ownership?.policy.mode === 'plain'),
    );
  }

  /** Calls the handler of `work` in an async context by which `admits` can recognise its nested calls of `run`. */
  callHandler<T>(work: Work, handler: () => T): T {
    if (!this.isStopping) return handler();
    return this.lateHandlers.run([...(this.lateHandlers.getStore() ?? []), work], handler);
  }

  /**
   * Registers a function that stops a source of calls, such as a consumer, when a shutdown begins. It must not
   * reject.
   */
  atStop(stopIntake: () => Promise<unknown>): void {
    if (this.isStopping) void stopIntake();
    else this.intakes.add(stopIntake);
  }

  enter(work: Work): void {
    this.works.add(work);
  }

  leave(work: Work): void {
    this.works.delete(work);
  }

  async during<T>(task: () => Promise<T>): Promise<T> {
    const work = {};
    this.enter(work);
    try {
      return await task();
    } finally {
      this.leave(work);
    }
  }

  /** Repeats `write` for as long as MySQL is unavailable, or until a shutdown has waited `graceMs` for it. */
  async persist<T>(write: () => Promise<T>, onOutage?: () => void): Promise<T> {
    const start = performance.now();
    for (let tries = 0; ; tries++) {
      try {
        return await write();
      } catch (error) {
        const waited = performance.now() - Math.max(start, this.stoppingSince ?? Infinity);
        if (!(error instanceof DatabaseUnavailableError) || waited > this.graceMs) throw error;
      }
      if (tries === 0) onOutage?.();
      else await sleep(RETRY_MS * (0.5 + Math.random()));
    }
  }

  /**
   * The first phase of a shutdown: waits for running work. New resumable and transactional calls are still
   * admitted.
   */
  async finishRunning(): Promise<void> {
    this.stoppingSince ??= performance.now();
    // The sleep lets messages that the stopped sources had already received reach us.
    if (this.intakes.size > 0)
      await Promise.all(Array.from(this.intakes, (stop) => stop())).then(() => sleep(0));
    await this.finishClaims();
    await this.waitFor([...this.works]);
    this.hasCaughtUp = true;
    // Then waits for the nested calls of `run` that were admitted during that wait.
    await this.finishClaims();
    await this.waitFor(
      [...this.works].filter(({ ownership }) => this.refusesAll || ownership?.policy.mode === 'plain'),
    );
  }

  /** The last phase of a shutdown: no new handler starts, though replays are still answered. */
  async drain(): Promise<void> {
    this.refusesAll = true;
    await this.finishRunning();
  }

  /**
   * Waits for claims in flight. A successful one starts its handler within the same tick, which the sleep lets
   * pass.
   */
  private async finishClaims(): Promise<void> {
    await this.waitFor([...this.works].filter(({ ownership }) => !ownership));
    await sleep(0);
  }

  private async waitFor(works: Work[]): Promise<void> {
    this.waits++;
    let noticeAt = performance.now() + POLL_MS;
    while ((works = works.filter((work) => this.works.has(work))).length > 0) {
      if (performance.now() >= noticeAt) {
        this.log.warn(`Shutdown is waiting for ${describe(works)}`);
        noticeAt = performance.now() + STALL_MS;
      }
      await sleep(CHECK_MS);
    }
    this.waits--;
  }
}

function describe(works: Work[]): string {
  const names = [
    ...new Set(
      works.map(({ ownership }) =>
        ownership ? `${ownership.policy.handler} (execution ${ownership.id})` : 'background work',
      ),
    ),
  ];
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return names.slice(0, MAX_NAMED).join(', ') + more;
}
