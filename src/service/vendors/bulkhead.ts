import { Breaker, type BreakerState } from './breaker.js';
import { unsent, type Answer } from './outcome.js';
import { Slots } from './slots.js';
import type { RemoteRouteFields } from './vendor.js';

/** The concurrency limit, queue and circuit breaker of a route, or of one country on it. */
export class Bulkhead {
  readonly slots: Slots;
  private readonly breaker: Breaker;

  /** `halt` is the breaker that stops the whole route, so all its bulkheads share it. */
  constructor(
    private readonly limits: RemoteRouteFields,
    private readonly halt: Breaker,
  ) {
    this.slots = new Slots(limits.concurrency, limits.queue);
    this.breaker = new Breaker(
      limits.breaker_failures,
      limits.breaker_cooldown_ms,
      ({ impact }) => impact !== 'none',
    );
  }

  get state(): BreakerState {
    return this.halt.state === 'closed' ? this.breaker.state : this.halt.state;
  }

  isUsable(account: string): boolean {
    return this.admits && this.slots.hasRoomFor(account);
  }

  private get admits(): boolean {
    return this.halt.admits && this.breaker.admits;
  }

  /** Waits at most one `timeout_ms` for a slot, and `call` then has a full `timeout_ms` of its own. */
  async run(account: string, call: () => Promise<Answer>): Promise<Answer> {
    if (!this.admits) return unsent('circuit_open');
    const answer = await this.slots.run(account, this.limits.timeout_ms, () => this.guarded(call));
    return answer ?? unsent('busy');
  }

  private guarded(call: () => Promise<Answer>): Promise<Answer> {
    // Asked again, because a breaker may have opened while this call was queued.
    if (!this.admits) return Promise.resolve(unsent('circuit_open'));
    return this.halt.run(() => this.breaker.run(call));
  }
}
