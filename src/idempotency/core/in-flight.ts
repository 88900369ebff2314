/** A scope may have this many calls in flight for each place that is still free: nine tenths, if it is alone. */
const CALLS_PER_FREE_PLACE = 9;

/** Counts the calls that a process has admitted, and keeps room for scopes that have few of them. */
export class InFlight {
  private total = 0;
  private readonly byScope = new Map<string, number>();

  constructor(private readonly max: number) {}

  get isFull(): boolean {
    return this.total >= this.max;
  }

  hasRoomFor(scope: Buffer): boolean {
    const free = this.max - this.total;
    if (this.total < CALLS_PER_FREE_PLACE * free) return true;
    const own = this.byScope.get(scope.toString('latin1')) ?? 0;
    // A limit under ten has no tenth to keep, so one scope can fill it. Another then gets one place more.
    return own < CALLS_PER_FREE_PLACE * free || (own === 0 && this.byScope.size === 1);
  }

  async during<T>(scope: Buffer, task: () => Promise<T>): Promise<T> {
    this.add(scope, 1);
    try {
      return await task();
    } finally {
      this.add(scope, -1);
    }
  }

  add(scope: Buffer, change: 1 | -1): void {
    const name = scope.toString('latin1');
    const count = (this.byScope.get(name) ?? 0) + change;
    if (count > 0) this.byScope.set(name, count);
    else this.byScope.delete(name);
    this.total += change;
  }
}
