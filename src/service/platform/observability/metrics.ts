import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { collectDefaultMetrics, Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { IdempotencyService, type KeyStats } from '../../../index.js';
import { batchChannel, type BatchMessage } from '../../../shared/mysql/batcher.js';
import { Database } from '../../../shared/mysql/database.js';
import { atMost } from '../../../shared/mysql/deadline.js';
import { fundsOfAccounts } from '../../admin/low-funds.js';
import { Catalog } from '../../catalog/index.js';
import { VendorRouter } from '../../vendors/index.js';
import { ResultTally } from '../../verification/result-tally.js';

const SECONDS = [0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
const BATCH_SIZES = exponentialBuckets(1, 2, 9);
const BREAKER_STATES = ['closed', 'half_open', 'open'] as const;
const ROUTE = ['product', 'vendor', 'route'];

const KEY_EVENTS = {
  executed: 'executed',
  replayed: 'replayed',
  conflict: 'conflict',
  inProgress: 'in_progress',
  resumed: 'resumed',
  leaseLost: 'lease_lost',
  unknown: 'unknown',
  abandoned: 'abandoned',
} as const;

/** A scrape waits only this long for MySQL, because the other metrics matter most in an outage. */
const STATS_WAIT_MS = 2000;

type Sample = [labels: Record<string, string | number>, value: number];

const byStatus = (labels: Sample[0], counts: Record<string, number>) =>
  Object.entries(counts).map(([status, count]): Sample => [{ ...labels, status }, count]);

/** No label holds anything that a caller chose, so the number of series is bounded by the catalogue and the accounts. */
@Injectable()
export class Metrics implements OnApplicationShutdown {
  private readonly registry = new Registry();
  private readonly responses = new Counter(
    this.describe('http_responses_total', 'Responses, with the code of each error', [
      'route',
      'status',
      'code',
    ]),
  );
  private readonly durations = this.histogram('http_request_duration_seconds', 'Time to answer', ['route']);
  private readonly batches = this.histogram(
    'batch_size',
    'Items that shared a statement or a commit',
    ['batch'],
    BATCH_SIZES,
  );

  constructor(
    private readonly idempotency: IdempotencyService,
    private readonly router: VendorRouter,
    private readonly results: ResultTally,
    private readonly database: Database,
    private readonly catalog: Catalog,
  ) {}

  /** Starts to collect. Without an operator token nobody can read the metrics, so nothing calls this. */
  start(): this {
    collectDefaultMetrics({ register: this.registry });
    batchChannel.subscribe(this.onBatch);
    const events = new Counter(
      this.describe('key_events_total', 'What happened to idempotency keys', ['event']),
    );
    for (const [name, event] of Object.entries(KEY_EVENTS)) {
      events.inc({ event }, 0);
      this.idempotency.on(name as keyof typeof KEY_EVENTS, () => events.inc({ event }));
    }
    const latency = this.histogram('vendor_duration_seconds', 'Time that a route took', [
      'product',
      'vendor',
    ]);
    this.router.onCall(({ product, vendor, durationMs }) =>
      latency.observe({ product, vendor }, durationMs / 1000),
    );
    return this;
  }

  countResponse(route: string, status: number, code: string | undefined, durationMs: number): void {
    this.responses.inc({ route, status, code: code ?? '' });
    this.durations.observe({ route }, durationMs / 1000);
  }

  async scrape(): Promise<string> {
    await this.sampleDatabase();
    this.sampleVendors();
    return this.registry.metrics();
  }

  onApplicationShutdown(): void {
    batchChannel.unsubscribe(this.onBatch);
  }

  private readonly onBatch = (message: unknown): void => {
    const { name, size } = message as BatchMessage;
    this.batches.observe({ batch: name }, size);
  };

  /** Without an answer from MySQL these series are left out, since a zero would end an alert. */
  private async sampleDatabase(): Promise<void> {
    const ifInTime = <T>(read: Promise<T>) => atMost(STATS_WAIT_MS, read).catch(() => undefined);
    const [stats = {}, funds = []] = await Promise.all([
      ifInTime(this.idempotency.stats()),
      ifInTime(fundsOfAccounts(this.database, this.catalog)),
    ]);
    const states = Object.entries<KeyStats[keyof KeyStats]>(stats);
    const counts = states.map(([state, { count }]): Sample => [{ state }, count]);
    this.set('keys', 'Keys in each state, across all instances', ['state'], counts);
    const ages = states.map(([state, { oldestAgeMs }]): Sample => [{ state }, oldestAgeMs / 1000]);
    this.set(
      'oldest_key_age_seconds',
      'Time since the first use of the oldest key in each state',
      ['state'],
      ages,
    );
    const days = funds
      .filter(({ low }) => low)
      .map(({ id, name, daysLeft }): Sample => [{ account: id, name }, daysLeft!]);
    const help = 'For each account that is low: how long its funds last at its recent spend';
    this.set('account_days_left', help, ['account', 'name'], days);
  }

  private sampleVendors(): void {
    const products = [...this.results.products];
    const results = products.flatMap(([product, { cached: _, ...counts }]) => byStatus({ product }, counts));
    this.set('results_total', 'Results produced, replays apart', ['product', 'status'], results);
    const hits = products.map(([product, { cached }]): Sample => [{ product }, cached]);
    this.set('cache_hits_total', 'Results that came from the cache', ['product'], hits);

    const routes = this.router
      .health()
      .map(({ product, vendor, route, ...health }) => ({ labels: { product, vendor, route }, ...health }));
    const calls = routes.flatMap(({ labels, counts }) => byStatus(labels, counts));
    this.set('vendor_calls_total', 'Tries of a route, by how they ended', [...ROUTE, 'status'], calls);
    const breakers = routes.flatMap(({ labels, breaker }) =>
      BREAKER_STATES.map((state): Sample => [{ ...labels, state }, Number(state === breaker)]),
    );
    this.set('vendor_breaker', "1 for the state that a route's breaker is in", [...ROUTE, 'state'], breakers);
    const byRoute = (figure: 'inFlight' | 'queued') =>
      routes.map((route): Sample => [route.labels, route[figure]]);
    this.set('vendor_in_flight', 'Calls that a route is making', ROUTE, byRoute('inFlight'));
    this.set('vendor_queued', 'Calls that wait for a route', ROUTE, byRoute('queued'));
  }

  private describe(name: string, help: string, labelNames: string[]) {
    return { name: `onceover_${name}`, help, labelNames, registers: [this.registry] };
  }

  private histogram(name: string, help: string, labelNames: string[], buckets = SECONDS) {
    return new Histogram({ ...this.describe(name, help, labelNames), buckets });
  }

  /** For numbers that are kept elsewhere. As Prometheus has it, a name that ends in `_total` is a counter's. */
  private set(name: string, help: string, labelNames: string[], samples: Sample[]): void {
    const options = this.describe(name, help, labelNames);
    this.registry.removeSingleMetric(options.name);
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [labels, value] of samples) metric.inc(labels, value);
  }
}
