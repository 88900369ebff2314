import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';

const RETRY_MS = 200;

/** Counts what a shutdown must wait for, and repeats the writes that an outage refused. */
export class PendingWork {
  private count = 0;
  private drainStart?: number;
  private drained?: Promise<void>;
  private onIdle?: () => void;

  /** `graceMs` is how long a shutdown waits for MySQL to come back. */
  constructor(private readonly graceMs: number) {}

  get draining(): boolean {
    return this.drainStart !== undefined;
  }

  enter(): void {
    this.count++;
  }

  leave(): void {
    if (--this.count === 0) this.onIdle?.();
  }

  /** Repeats `write` for as long as MySQL is unavailable, while the process lives. */
  async persist<T>(write: () => Promise<T>, onOutage?: () => void): Promise<T> {
    const start = performance.now();
    this.enter();
    try {
      for (let tries = 0; ; tries++) {
        try {
          return await write();
        } catch (error) {
          const waited = performance.now() - Math.max(start, this.drainStart ?? Infinity);
          if (!(error instanceof DatabaseUnavailableError) || waited > this.graceMs) throw error;
        }
        if (tries === 0) onOutage?.();
        else await sleep(RETRY_MS * (0.5 + Math.random()));
      }
    } finally {
      this.leave();
    }
  }

  drain(): Promise<void> {
    this.drainStart ??= performance.now();
    return (this.drained ??= new Promise((resolve) => {
      this.onIdle = resolve;
      if (this.count === 0) resolve();
    }));
  }
}
