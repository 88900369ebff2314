/** Lets calls start, in order, no faster than the account's rate limit. */
export class Pacer {
  private readonly waiting: (() => void)[] = [];
  private readonly burst: number;
  private tokens: number;
  private filledAt = performance.now();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly perSecond: number) {
    // Half of the service's burst, so that calls which the network bunches together still fit.
    this.burst = Math.max(1, perSecond / 2);
    this.tokens = this.burst;
  }

  take(): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.push(resolve);
      this.admit();
    });
  }

  /** A replay does not count against the limit, so a resumed job passes its finished rows at full speed. */
  giveBack(): void {
    this.tokens++;
    this.admit();
  }

  /** For a job that is stopping, whose waiting calls will not be sent. */
  releaseAll(): void {
    for (const resolve of this.waiting.splice(0)) resolve();
    this.admit();
  }

  private admit(): void {
    const now = performance.now();
    this.tokens = Math.min(this.burst, this.tokens + ((now - this.filledAt) / 1000) * this.perSecond);
    this.filledAt = now;
    while (this.waiting.length > 0 && this.tokens >= 1) {
      this.tokens--;
      this.waiting.shift()?.();
    }
    clearTimeout(this.timer);
    if (this.waiting.length === 0) return;
    this.timer = setTimeout(() => this.admit(), ((1 - this.tokens) / this.perSecond) * 1000);
  }
}
