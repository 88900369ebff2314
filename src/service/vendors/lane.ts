import { bulkhead, type BulkheadPolicy } from 'cockatiel';
import { Breaker, type BreakerState } from './breaker.js';
import { unsent, type Answer } from './outcome.js';
import type { RemoteRouteFields } from './vendor.js';

/** The cap, queue and breaker of a route, or of one country on it. */
export class Lane {
  private readonly slots: BulkheadPolicy;
  private readonly breaker: Breaker;

  /** `halt` is shared by all lanes of the route. */
  constructor(
    private readonly limits: RemoteRouteFields,
    private readonly halt: Breaker,
  ) {
    this.slots = bulkhead(limits.concurrency, limits.queue);
    this.breaker = new Breaker(
      limits.breaker_failures,
      limits.breaker_cooldown_ms,
      ({ harm }) => harm !== 'none',
    );
  }

  get state(): BreakerState {
    return this.halt.state === 'closed' ? this.breaker.state : this.halt.state;
  }

  get inFlight(): number {
    return this.limits.concurrency - this.slots.executionSlots;
  }

  get queued(): number {
    return this.limits.queue - this.slots.queueSlots;
  }

  get isUsable(): boolean {
    return this.admits && (this.slots.executionSlots > 0 || this.slots.queueSlots > 0);
  }

  private get admits(): boolean {
    return this.halt.admits && this.breaker.admits;
  }

  /** Waits at most one `timeout_ms` for a slot, and then gives `call` the whole of another. */
  run(call: () => Promise<Answer>): Promise<Answer> {
    if (!this.isUsable) return Promise.resolve(unsent(this.admits ? 'busy' : 'circuit_open'));
    if (this.slots.executionSlots > 0) return this.slots.execute(() => this.guarded(call));

    // The bulkhead's own cancellation would leave the calls behind a cancelled one waiting beside a free slot.
    return new Promise((resolve) => {
      let gaveUp = false;
      const giveUp = () => {
        gaveUp = true;
        resolve(unsent('busy'));
      };
      const timer = setTimeout(giveUp, this.limits.timeout_ms);
      this.slots
        .execute(async () => {
          clearTimeout(timer);
          if (!gaveUp) resolve(await this.guarded(call));
        })
        .catch(giveUp);
    });
  }

  private guarded(call: () => Promise<Answer>): Promise<Answer> {
    // Asked again, because a breaker may have opened while this call was queued.
    if (!this.admits) return Promise.resolve(unsent('circuit_open'));
    return this.halt.run(() => this.breaker.run(call));
  }
}
