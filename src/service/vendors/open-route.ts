import { Logger } from '@nestjs/common';
import { Slots } from '../../shared/slots.js';
import { Breaker } from './breaker.js';
import { failed, isFault, UNREACHABLE, unsent, type Answer } from './outcome.js';
import type { Adapter, Remote } from './vendor.js';

/**
 * How long a route pauses after an answer with the impact `halt`. It is long enough that one trial call per pause, even
 * from each of many instances, does not get our IP address blocked.
 */
const HALT_MS = 5 * 60_000;
/** A vendor that refuses our account refuses every call in flight, so that is logged once in this time. */
const LOG_INTERVAL_MS = 60_000;

export type CallListener = (call: { product: string; vendor: string; durationMs: number }) => void;

/** A request that reached a vendor, and may be on its invoice. `refused`: it said that it did nothing. */
export interface SentCall {
  vendor: string;
  product: string;
  outcome: 'settled' | 'unknown' | 'failed' | 'refused';
}

/** One route of one product, with its connections, bulkheads and counts. */
export class OpenRoute {
  onCall?: CallListener;
  /** The concurrency limit, queue and circuit breaker of the route, or of each country on it. */
  private readonly bulkheads = new Map<string, { slots: Slots; breaker: Breaker }>();
  /** A breaker for the whole route, which one answer with the impact `halt` opens for every country. */
  private readonly halt = new Breaker(1, HALT_MS, ({ impact }) => impact === 'halt');
  /** Calls since the process started, by how they ended. */
  private readonly counts = { settled: 0, unknown: 0, failed: 0, unsent: 0 };
  private readonly logger = new Logger('Vendors');
  private nextLogAt = 0;
  /** Whether the latest call to the vendor got no usable answer. That need not count towards the breaker. */
  private failing = false;
  /** The latest fault, which stays after the vendor has recovered. */
  private lastError?: { reason: string; httpStatus: unknown; at: Date };

  constructor(
    private readonly product: string,
    readonly vendor: string,
    readonly builtIn: boolean,
    private readonly adapter: Adapter,
  ) {}

  /** One timeout in the queue, and one for the call. */
  get deadlineMs(): number {
    const limits = this.adapter.remote?.limits;
    return limits ? limits.timeout_ms * (limits.queue > 0 ? 2 : 1) : 0;
  }

  /** The answer, if the adapter can give it without a request to the vendor. */
  precheck(identifier: string): Answer | undefined {
    try {
      return this.adapter.precheck?.(identifier);
    } catch {
      return failed('internal_error');
    }
  }

  /** Whether a call could start now, for an identifier that `precheck` did not answer. */
  isUsable(identifier: string, accountId: number): boolean {
    const { slots, breaker } = this.bulkheadFor(this.adapter.remote!, identifier);
    return this.halt.admits && breaker.admits && slots.hasRoomFor(accountId);
  }

  /** Checks the identifier on this route. If a request reaches the vendor, it is added to `sent`. Never rejects. */
  async check(identifier: string, key: string, accountId: number, sent: SentCall[]): Promise<Answer> {
    const start = performance.now();
    const prechecked = this.precheck(identifier);
    if (prechecked) return this.record(prechecked, start);
    const remote = this.adapter.remote!;
    const { slots, breaker } = this.bulkheadFor(remote, identifier);
    const isPaused = () => !this.halt.admits || !breaker.admits;
    if (isPaused()) return unsent('circuit_open');
    const answer = await slots.run(accountId, remote.limits.timeout_ms, async () => {
      // A breaker may have opened while this call was queued.
      if (isPaused()) return unsent('circuit_open');
      return this.halt.run(() => breaker.run(() => this.ask(remote, identifier, key, sent)));
    });
    return answer ?? unsent('busy');
  }

  /** `route` is its place in its product's list, from 0. With a breaker for each country, `breaker` is the worst. */
  health(route: number) {
    const bulkheads = Array.from(this.bulkheads, ([name, { slots, breaker }]) => ({
      name,
      slots,
      state: (this.halt.state === 'closed' ? breaker : this.halt).state,
    }));
    const worst = (['open', 'half_open'] as const).find((bad) =>
      bulkheads.some(({ state }) => state === bad),
    );
    return {
      product: this.product,
      vendor: this.vendor,
      route,
      breaker: worst ?? ('closed' as const),
      troubledCountries: bulkheads.flatMap(({ name, state }) => (name && state !== 'closed' ? name : [])),
      inFlight: bulkheads.reduce((sum, bulkhead) => sum + bulkhead.slots.inFlight, 0),
      queued: bulkheads.reduce((sum, bulkhead) => sum + bulkhead.slots.queued, 0),
      counts: { ...this.counts },
      failing: this.failing,
      lastError: this.lastError,
    };
  }

  async close(): Promise<void> {
    await this.adapter.remote?.close();
  }

  private async ask(remote: Remote, identifier: string, key: string, sent: SentCall[]): Promise<Answer> {
    const start = performance.now();
    const answer = await remote.ask(identifier, this.product, key).catch(() => failed('internal_error'));
    if (!this.builtIn && answer !== UNREACHABLE) {
      const outcome = answer.status === 'unsent' ? 'refused' : answer.status;
      sent.push({ vendor: this.vendor, product: this.product, outcome });
    }
    const { reason, http_status: httpStatus } = answer.details;
    if (answer.status === 'unsent' && reason === 'vendor_account') this.logRefusal(answer);
    this.failing = isFault(answer) || answer.status === 'unsent';
    if (this.failing) this.lastError = { reason: String(reason), httpStatus, at: new Date() };
    return this.record(answer, start);
  }

  /**
   * Logs that the vendor refused our account. If another route answers, callers see nothing wrong, so only this line
   * tells the operator.
   */
  private logRefusal({ details, impact }: Answer): void {
    if (Date.now() < this.nextLogAt) return;
    this.nextLogAt = Date.now() + LOG_INTERVAL_MS;
    this.logger.error({
      message: `${this.vendor} refused our account: check its key, credit and permissions`,
      product: this.product,
      vendor: this.vendor,
      halted: impact === 'halt',
      ...details,
    });
  }

  private record(answer: Answer, start: number): Answer {
    this.counts[answer.status]++;
    this.onCall?.({ product: this.product, vendor: this.vendor, durationMs: performance.now() - start });
    return answer;
  }

  private bulkheadFor(remote: Remote, identifier: string) {
    const name = remote.bulkheadOf?.(identifier) ?? '';
    if (!this.bulkheads.has(name)) {
      const { concurrency, queue, breaker_failures, breaker_cooldown_ms } = remote.limits;
      const breaker = new Breaker(breaker_failures, breaker_cooldown_ms, ({ impact }) => impact !== 'none');
      this.bulkheads.set(name, { slots: new Slots(concurrency, queue), breaker });
    }
    return this.bulkheads.get(name)!;
  }
}
