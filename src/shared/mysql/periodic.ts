import type { Log } from './database.js';
import { DatabaseUnavailableError, describeError } from './errors.js';

/** Runs a background task at an interval, one run at a time. A task that returns true is run again at once. */
export class Periodic {
  private timer?: NodeJS.Timeout;
  private running?: Promise<void>;
  private stopped = false;
  private lastError?: string;

  constructor(
    private readonly intervalMs: number,
    private readonly task: () => Promise<boolean | void>,
    private readonly log: Log,
  ) {
    this.schedule();
  }

  async stop(): Promise<void> {
    this.stopped = true;
    clearTimeout(this.timer);
    await this.running;
  }

  private schedule(): void {
    this.timer = setTimeout(() => void (this.running = this.run()), this.intervalMs).unref();
  }

  private async run(): Promise<void> {
    try {
      while ((await this.task()) && !this.stopped);
      this.lastError = undefined;
    } catch (error) {
      const described = describeError(error);
      if (!(error instanceof DatabaseUnavailableError) && described !== this.lastError)
        this.log.error(`A background task failed: ${described}`);
      this.lastError = described;
    }
    if (!this.stopped) this.schedule();
  }
}
