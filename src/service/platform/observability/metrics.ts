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
type Reader = () => Sample[] | Promise<Sample[]>;

const byStatus = (labels: Sample[0], counts: Record<string, number>) =>
  Object.entries(counts).map(([status, count]): Sample => [{ ...labels, status }, count]);

/** No label holds anything that a caller chose, so the number of series is bounded by the catalogue and the accounts. */
@Injectable()
export class Metrics implements OnApplicationShutdown {
  readonly registry = new Registry();
  private readonly responses = new Counter(
    this.describe('http_responses_total', 'Responses, with the code of each error', [
      'route',
      'status',
      'code',
    ]),
  );
  private readonly durations = new Histogram({
    ...this.describe('http_request_duration_seconds', 'Time to answer', ['route']),
    buckets: SECONDS,
  });
  private readonly batches = new Histogram({
    ...this.describe('batch_size', 'Items that shared a statement or a commit', ['batch']),
    buckets: exponentialBuckets(1, 2, 9),
  });

  constructor(
    idempotency: IdempotencyService,
    router: VendorRouter,
    results: ResultTally,
    database: Database,
    catalog: Catalog,
  ) {
    collectDefaultMetrics({ register: this.registry });
    batchChannel.subscribe(this.onBatch);
    this.watchKeys(idempotency);
    this.watchKeyStates(idempotency);
    this.watchResults(results);
    this.watchVendors(router);
    this.watchFunds(database, catalog);
  }

  countResponse(route: string, status: number, code: string | undefined, durationMs: number): void {
    this.responses.inc({ route, status, code: code ?? '' });
    this.durations.observe({ route }, durationMs / 1000);
  }

  onApplicationShutdown(): void {
    batchChannel.unsubscribe(this.onBatch);
  }

  private readonly onBatch = (message: unknown): void => {
    const { name, size } = message as BatchMessage;
    this.batches.observe({ batch: name }, size);
  };

  private watchKeys(idempotency: IdempotencyService): void {
    const events = new Counter(
      this.describe('key_events_total', 'What happened to idempotency keys', ['event']),
    );
    for (const [name, event] of Object.entries(KEY_EVENTS)) {
      events.inc({ event }, 0);
      idempotency.on(name as keyof typeof KEY_EVENTS, () => events.inc({ event }));
    }
  }

  /** Without an answer from MySQL these series are left out, since a zero would end an alert. */
  private watchKeyStates(idempotency: IdempotencyService): void {
    let reading: Promise<KeyStats | undefined> | undefined;
    const states = async () => {
      reading ??= idempotency
        .stats()
        .catch(() => undefined)
        .finally(() => (reading = undefined));
      const stats = await atMost(STATS_WAIT_MS, reading);
      return stats ? Object.entries(stats) : [];
    };
    this.onScrape('keys', 'Keys in each state, across all instances', ['state'], async () =>
      (await states()).map(([state, { count }]) => [{ state }, count]),
    );
    const help = 'Time since the first use of the oldest key in each state';
    this.onScrape('oldest_key_age_seconds', help, ['state'], async () =>
      (await states()).map(([state, { oldestAgeMs }]) => [{ state }, oldestAgeMs / 1000]),
    );
  }

  private watchFunds(database: Database, catalog: Catalog): void {
    const help = 'For each account that is low: how long its funds last at its recent spend';
    this.onScrape('account_days_left', help, ['account', 'name'], async () => {
      const funds = await atMost(STATS_WAIT_MS, fundsOfAccounts(database, catalog)).catch(() => []);
      return (funds ?? [])
        .filter(({ low }) => low)
        .map(({ id, name, daysLeft }) => [{ account: id, name }, daysLeft!]);
    });
  }

  private watchResults({ products }: ResultTally): void {
    this.onScrape('results_total', 'Results produced, replays apart', ['product', 'status'], () =>
      [...products].flatMap(([product, { cached: _, ...counts }]) => byStatus({ product }, counts)),
    );
    this.onScrape('cache_hits_total', 'Results that came from the cache', ['product'], () =>
      [...products].map(([product, { cached }]) => [{ product }, cached]),
    );
  }

  private watchVendors(router: VendorRouter): void {
    const latency = new Histogram({
      ...this.describe('vendor_duration_seconds', 'Time that a route took', ['product', 'vendor']),
      buckets: SECONDS,
    });
    router.onCall(({ product, vendor, durationMs }) =>
      latency.observe({ product, vendor }, durationMs / 1000),
    );

    const routes = () =>
      router
        .health()
        .map(({ product, vendor, route, ...health }) => ({ labels: { product, vendor, route }, ...health }));
    this.onScrape('vendor_calls_total', 'Tries of a route, by how they ended', [...ROUTE, 'status'], () =>
      routes().flatMap(({ labels, counts }) => byStatus(labels, counts)),
    );
    this.onScrape('vendor_breaker', "1 for the state that a route's breaker is in", [...ROUTE, 'state'], () =>
      routes().flatMap(({ labels, breaker }) =>
        BREAKER_STATES.map((state): Sample => [{ ...labels, state }, Number(state === breaker)]),
      ),
    );
    this.onScrape('vendor_in_flight', 'Calls that a route is making', ROUTE, () =>
      routes().map(({ labels, inFlight }) => [labels, inFlight]),
    );
    this.onScrape('vendor_queued', 'Calls that wait for a route', ROUTE, () =>
      routes().map(({ labels, queued }) => [labels, queued]),
    );
  }

  private describe(name: string, help: string, labelNames: string[]) {
    return { name: `onceover_${name}`, help, labelNames, registers: [this.registry] };
  }

  /** For numbers that are kept elsewhere. As Prometheus has it, a name that ends in `_total` is a counter's. */
  private onScrape(name: string, help: string, labelNames: string[], read: Reader): void {
    const collect = async () => {
      const samples = await read();
      metric.reset();
      for (const [labels, value] of samples) metric.inc(labels, value);
    };
    const Kind = name.endsWith('_total') ? Counter : Gauge;
    const metric: Counter | Gauge = new Kind({ ...this.describe(name, help, labelNames), collect });
  }
}
