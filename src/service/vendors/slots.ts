interface Waiter {
  resolve: (hasSlot: boolean) => void;
  timer: NodeJS.Timeout;
}

/** A cap on concurrent calls, with a bounded queue in which accounts take turns. */
export class Slots {
  inFlight = 0;
  queued = 0;
  /** The account whose turn is next comes first. */
  private readonly queues = new Map<string, Waiter[]>();

  constructor(
    private readonly concurrency: number,
    private readonly maxQueued: number,
  ) {}

  hasRoomFor(account: string): boolean {
    return (
      this.inFlight < this.concurrency ||
      this.queued < this.maxQueued ||
      this.mustYieldTo(account) !== undefined
    );
  }

  /** Resolves to nothing if `call` got no slot within `waitMs`, or lost its place to another account. */
  async run<T>(account: string, waitMs: number, call: () => Promise<T>): Promise<T | undefined> {
    if (this.inFlight < this.concurrency) this.inFlight++;
    else if (!(await this.wait(account, waitMs))) return undefined;
    try {
      return await call();
    } finally {
      this.passOn();
    }
  }

  private wait(account: string, waitMs: number): Promise<boolean> | false {
    if (this.queued >= this.maxQueued) {
      const greedy = this.mustYieldTo(account);
      if (greedy === undefined) return false;
      this.dequeue(greedy, -1, false);
    }
    return new Promise((resolve) => {
      const queue = this.queues.get(account) ?? [];
      const timer = setTimeout(() => this.dequeue(account, queue.indexOf(waiter), false), waitMs);
      const waiter = { resolve, timer };
      queue.push(waiter);
      this.queues.set(account, queue);
      this.queued++;
    });
  }

  /** In a full queue, the account with the most places gives its last to one that has fewer. */
  private mustYieldTo(account: string): string | undefined {
    let most = (this.queues.get(account)?.length ?? 0) + 1;
    let greedy: string | undefined;
    for (const [other, { length }] of this.queues) if (length > most) [greedy, most] = [other, length];
    return greedy;
  }

  private passOn(): void {
    const [next] = this.queues;
    if (!next) {
      this.inFlight--;
      return;
    }
    const [account, queue] = next;
    this.queues.delete(account);
    this.queues.set(account, queue);
    this.dequeue(account, 0, true);
  }

  private dequeue(account: string, index: number, hasSlot: boolean): void {
    const queue = this.queues.get(account)!;
    const [{ resolve, timer }] = queue.splice(index, 1) as [Waiter];
    if (queue.length === 0) this.queues.delete(account);
    this.queued--;
    clearTimeout(timer);
    resolve(hasSlot);
  }
}
