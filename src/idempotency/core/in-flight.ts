/** A scope may have this many calls in flight for each free slot, so one scope alone can fill nine tenths of them. */
const CALLS_PER_FREE_SLOT = 9;

/**
 * The admission limit, `maxInFlight`. It counts claims and running attempts, and keeps room for scopes that have
 * few.
 */
export class InFlight {
  private total = 0;
  private readonly byScope = new Map<string, number>();

  constructor(private readonly max: number) {}

  get isFull(): boolean {
    return this.total >= this.max;
  }

  hasRoomFor(scope: Buffer): boolean {
    const free = this.max - this.total;
    if (this.total < CALLS_PER_FREE_SLOT * free) return true;
    const own = this.byScope.get(scope.toString('latin1')) ?? 0;
    // Under a limit below ten, one scope can fill every slot. A second scope then gets one slot above the limit.
    return own < CALLS_PER_FREE_SLOT * free || (own === 0 && this.byScope.size === 1);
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
