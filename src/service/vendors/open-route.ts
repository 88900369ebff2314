import { Logger } from '@nestjs/common';
import type { Route } from '../catalog/index.js';
import { Breaker } from './breaker.js';
import { Bulkhead } from './bulkhead.js';
import { failed, isFault, UNREACHABLE, type Answer } from './outcome.js';
import { VENDORS } from './registry.js';
import type { Adapter, Env, Remote } from './vendor.js';

/** How long a halted route pauses. Even many instances, each with one trial call per pause, do not get our address blocked. */
const HALT_MS = 5 * 60_000;
/** A vendor that refuses our account refuses every call in flight, so that is logged once in this time. */
const LOG_INTERVAL_MS = 60_000;

export interface VendorCall {
  product: string;
  vendor: string;
  durationMs: number;
}

/** A request that reached a vendor, and may be on its invoice. `refused`: it said that it did nothing. */
export interface SentCall {
  vendor: string;
  product: string;
  outcome: 'settled' | 'unknown' | 'failed' | 'refused';
}

/** `prechecked` says that the route answered with no call. */
export type RouteAnswer = { answer: Answer; prechecked: boolean };

export type RouteHealth = ReturnType<OpenRoute['health']>;

/** One route of one product, with its connections, bulkheads and counts. */
export class OpenRoute {
  readonly builtIn: boolean;
  readonly vendor: string;
  private readonly adapter: Adapter;
  private readonly bulkheads = new Map<string, Bulkhead>();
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
    route: Route,
    env: Env,
    private readonly report: (call: VendorCall) => void,
  ) {
    const vendor = VENDORS.get(route.vendor);
    if (!vendor) throw new Error(`${product} names the unknown vendor ${route.vendor}`);
    this.vendor = route.vendor;
    this.builtIn = vendor.builtIn ?? false;
    this.adapter = vendor.open(route, env);
  }

  /** One timeout in the queue, and one for the call. */
  get deadlineMs(): number {
    const limits = this.adapter.remote?.limits;
    return limits ? limits.timeout_ms * (limits.queue > 0 ? 2 : 1) : 0;
  }

  get isRemote(): boolean {
    return this.adapter.remote !== undefined;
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
  isUsable(identifier: string, account: string): boolean {
    const { remote } = this.adapter;
    return remote !== undefined && this.bulkheadFor(remote, identifier).isUsable(account);
  }

  /** A call that is sent joins `sent`. Never rejects. */
  async check(identifier: string, key: string, account: string, sent: SentCall[]): Promise<RouteAnswer> {
    const { remote } = this.adapter;
    const start = performance.now();
    const prechecked = this.precheck(identifier);
    if (prechecked || !remote)
      return { answer: this.record(prechecked ?? failed('internal_error'), start), prechecked: true };
    const ask = () => this.ask(remote, identifier, key, sent);
    return { answer: await this.bulkheadFor(remote, identifier).run(account, ask), prechecked: false };
  }

  /** `route` is its place in its product's list, from 0. With a breaker for each country, `breaker` is the worst. */
  health(route: number) {
    const bulkheads = [...this.bulkheads.values()];
    const worst = (['open', 'half_open'] as const).find((state) =>
      bulkheads.some((bulkhead) => bulkhead.state === state),
    );
    return {
      product: this.product,
      vendor: this.vendor,
      route,
      breaker: worst ?? ('closed' as const),
      troubledCountries: [...this.bulkheads].flatMap(([name, bulkhead]) =>
        name && bulkhead.state !== 'closed' ? name : [],
      ),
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

  /** With a second route, callers see nothing wrong, so the operator hears of it only here. */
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
    this.report({ product: this.product, vendor: this.vendor, durationMs: performance.now() - start });
    return answer;
  }

  private bulkheadFor(remote: Remote, identifier: string): Bulkhead {
    const name = remote.bulkheadOf?.(identifier) ?? '';
    let bulkhead = this.bulkheads.get(name);
    if (!bulkhead) this.bulkheads.set(name, (bulkhead = new Bulkhead(remote.limits, this.halt)));
    return bulkhead;
  }
}
