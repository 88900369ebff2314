import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { collectDefaultMetrics, Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { IdempotencyService, type KeyStats } from '../../../index.js';
import { batchChannel, type BatchMessage } from '../../../shared/mysql/batcher.js';
import { Database } from '../../../shared/mysql/database.js';
import { atMost } from '../../../shared/mysql/deadline.js';
import { fundsOfAccounts } from '../../admin/low-funds.js';
import { Catalog } from '../../catalog/index.js';
import { VendorRouter, type RouteHealth } from '../../vendors/index.js';
import { ResultTally } from '../../verification/result-tally.js';

const SECONDS = [0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
const BREAKER_STATES = ['closed', 'half_open', 'open'] as const;
const ROUTE_LABELS = ['product', 'vendor', 'route'];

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

/** No label holds anything that a caller chose, so the number of series is bounded by the catalogue and the accounts. */
@Injectable()
export class Metrics implements OnApplicationShutdown {
  readonly registry = new Registry();
  private readonly responses = new Map<string, Map<string | number, Sample>>();
  private readonly durations = this.histogram(
    'http_request_duration_seconds',
    'Time to answer',
    ['route'],
    SECONDS,
  );
  private readonly batches = this.histogram(
    'batch_size',
    'Items that shared a statement or a commit',
    ['batch'],
    exponentialBuckets(1, 2, 9),
  );

  constructor(
    idempotency: IdempotencyService,
    router: VendorRouter,
    results: ResultTally,
    database: Database,
    catalog: Catalog,
  ) {
    collectDefaultMetrics({ register: this.registry });
    batchChannel.subscribe(this.onBatch);
    this.collectOnScrape(
      Counter,
      'http_responses_total',
      'Responses, with the code of each error',
      ['route', 'status', 'code'],
      () => [...this.responses.values()].flatMap((samples) => [...samples.values()]),
    );
    this.watchKeys(idempotency);
    this.watchKeyStates(idempotency);
    this.watchResults(results);
    this.watchVendors(router);
    this.watchFunds(database, catalog);
  }

  countResponse(route: string, status: number, code: string | undefined, durationMs: number): void {
    let samples = this.responses.get(route);
    if (!samples) this.responses.set(route, (samples = new Map()));
    const sample = samples.get(code ?? status);
    if (sample) sample[1]++;
    else samples.set(code ?? status, [{ route, status, code: code ?? '' }, 1]);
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
    const samples = Object.entries(KEY_EVENTS).map(([name, event]) => {
      const sample: Sample = [{ event }, 0];
      idempotency.on(name as keyof typeof KEY_EVENTS, () => sample[1]++);
      return sample;
    });
    this.collectOnScrape(
      Counter,
      'key_events_total',
      'What happened to idempotency keys',
      ['event'],
      () => samples,
    );
  }

  /** Without an answer from MySQL these series are left out, since a zero would end an alert. */
  private watchKeyStates(idempotency: IdempotencyService): void {
    let reading: Promise<KeyStats | undefined> | undefined;
    const perState = (valueOf: (stat: KeyStats[keyof KeyStats]) => number) => async () => {
      reading ??= idempotency
        .stats()
        .catch(() => undefined)
        .finally(() => (reading = undefined));
      const stats = await atMost(STATS_WAIT_MS, reading);
      return stats ? Object.entries(stats).map(([state, stat]): Sample => [{ state }, valueOf(stat)]) : [];
    };
    this.collectOnScrape(
      Gauge,
      'keys',
      'Keys in each state, across all instances',
      ['state'],
      perState(({ count }) => count),
    );
    this.collectOnScrape(
      Gauge,
      'oldest_key_age_seconds',
      'Time since the first use of the oldest key in each state',
      ['state'],
      perState(({ oldestAgeMs }) => oldestAgeMs / 1000),
    );
  }

  private watchFunds(database: Database, catalog: Catalog): void {
    this.collectOnScrape(
      Gauge,
      'account_days_left',
      'For each account that is low: how long its funds last at its recent spend',
      ['account', 'name'],
      async () => {
        const funds = await atMost(
          STATS_WAIT_MS,
          fundsOfAccounts(database, catalog).catch(() => []),
        );
        return (funds ?? [])
          .filter(({ low }) => low)
          .map(({ id, name, daysLeft }) => [{ account: id, name }, daysLeft!]);
      },
    );
  }

  private watchResults({ products }: ResultTally): void {
    this.collectOnScrape(
      Counter,
      'results_total',
      'Results produced, replays apart',
      ['product', 'status'],
      () =>
        [...products].flatMap(([product, { cached: _, ...counts }]) =>
          Object.entries(counts).map(([status, count]): Sample => [{ product, status }, count]),
        ),
    );
    this.collectOnScrape(Counter, 'cache_hits_total', 'Results that came from the cache', ['product'], () =>
      [...products].map(([product, { cached }]) => [{ product }, cached]),
    );
  }

  private watchVendors(router: VendorRouter): void {
    const latency = this.histogram(
      'vendor_duration_seconds',
      'Time that a route took',
      ['product', 'vendor'],
      SECONDS,
    );
    router.onCall(({ product, vendor, durationMs }) =>
      latency.observe({ product, vendor }, durationMs / 1000),
    );

    const perRoute = (samplesOf: (health: RouteHealth) => Sample[]) => () =>
      router.health().flatMap((health) => {
        const { product, vendor, route } = health;
        return samplesOf(health).map(([labels, value]): Sample => [
          { product, vendor, route, ...labels },
          value,
        ]);
      });
    this.collectOnScrape(
      Counter,
      'vendor_calls_total',
      'Tries of a route, by how they ended',
      [...ROUTE_LABELS, 'status'],
      perRoute(({ counts }) => Object.entries(counts).map(([status, count]) => [{ status }, count])),
    );
    this.collectOnScrape(
      Gauge,
      'vendor_breaker',
      "1 for the state that a route's breaker is in",
      [...ROUTE_LABELS, 'state'],
      perRoute(({ breaker }) => BREAKER_STATES.map((state) => [{ state }, Number(state === breaker)])),
    );
    this.collectOnScrape(
      Gauge,
      'vendor_in_flight',
      'Calls that a route is making',
      ROUTE_LABELS,
      perRoute(({ inFlight }) => [[{}, inFlight]]),
    );
    this.collectOnScrape(
      Gauge,
      'vendor_queued',
      'Calls that wait for a route',
      ROUTE_LABELS,
      perRoute(({ queued }) => [[{}, queued]]),
    );
  }

  private histogram(name: string, help: string, labelNames: string[], buckets: number[]): Histogram {
    return new Histogram({ name: `onceover_${name}`, help, labelNames, buckets, registers: [this.registry] });
  }

  /** The numbers are kept elsewhere as plain counts, and copied only when Prometheus asks. */
  private collectOnScrape(
    Kind: typeof Counter | typeof Gauge,
    name: string,
    help: string,
    labelNames: string[],
    read: () => Sample[] | Promise<Sample[]>,
  ): void {
    const collect = async () => {
      const samples = await read();
      metric.reset();
      for (const [labels, value] of samples) metric.inc(labels, value);
    };
    const metric: Counter | Gauge = new Kind({
      name: `onceover_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      collect,
    });
  }
}
