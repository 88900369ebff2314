import { afterAll, beforeAll } from '@jest/globals';
import { createConnection } from 'mysql2/promise';
import { DataSource, type EntityManager } from 'typeorm';
import { fingerprint } from '../../src/idempotency/codec/fingerprint.js';
import { keyBytes, scopeBytes } from '../../src/idempotency/codec/record-key.js';
import { Attempt } from '../../src/idempotency/core/attempt.js';
import type { Call } from '../../src/idempotency/core/lifecycle.js';
import { Run } from '../../src/idempotency/core/run.js';
import { Engine } from '../../src/idempotency/engine.js';
import type { IdempotencyError } from '../../src/idempotency/errors.js';
import { IdempotencyService } from '../../src/idempotency/idempotency.service.js';
import { loadTransformer } from '../../src/idempotency/optional-packages.js';
import { resolveSettings, routeSettings, type IdempotencyOptions } from '../../src/idempotency/options.js';
import { beginMessage } from '../../src/idempotency/transports/rpc/begin-message.js';
import { connectionOptions } from '../../src/shared/mysql/url.js';
import { MysqlProxy } from '../faults/proxy.js';
import { until } from '../faults/wait.js';
import { createDatabase } from '../support/mysql.js';

export interface Asking {
  scope?: string;
  payload?: unknown;
  resumable?: boolean;
  transactional?: boolean;
  retentionMs?: number;
  call?: Partial<Call> & Parameters<typeof beginMessage>[2];
}

export type Instance = Awaited<ReturnType<typeof openInstance>>;
export type Site = Awaited<ReturnType<typeof openSite>>;

const attemptOf = new WeakMap<Run, Attempt>();

/** As if its process had died. */
export function abandon(run: Run): void {
  run.returned();
  attemptOf.get(run)!.stopHolding();
}

const closers: (() => Promise<unknown>)[] = [];

// Jest refuses an import() once one of several concurrent tests has ended.
beforeAll(loadTransformer);
afterAll(() => Promise.all(closers.map((close) => close())));

/** The library below HTTP, as one process has it. */
export async function openInstance(
  url: string,
  options: Partial<IdempotencyOptions>,
  appOptions: object = {},
) {
  const dataSource = await new DataSource({ ...connectionOptions(url), ...appOptions }).initialize();
  const logged: string[] = [];
  const record = (message: string) => void logged.push(message);
  const engine = await Engine.open(dataSource, resolveSettings({ scope: () => 1, ...options }), {
    log: record,
    warn: record,
    error: record,
  }).catch(async (error: unknown) => {
    await dataSource.destroy();
    throw error;
  });
  const runs: Run[] = [];
  let closing: Promise<void> | undefined;

  async function begin(key: string, asking: Asking = {}) {
    const { scope = 'a', payload = 'payload', resumable, transactional, retentionMs = 3_600_000 } = asking;
    const call = { scope: scopeBytes(scope), key: keyBytes(key), fingerprint: fingerprint(payload) };
    const policy = routeSettings(engine.settings, { resumable, transactional, retentionMs }, 'test');
    const outcome = await beginMessage(
      engine,
      { ...call, policy, waitMs: 0, ...asking.call },
      asking.call ?? {},
    );
    if (!(outcome instanceof Attempt)) return outcome;
    const run = outcome.newRun();
    runs.push(run);
    attemptOf.set(run, outcome);
    run.start();
    return run;
  }

  return {
    engine,
    dataSource,
    logged,
    operator: new IdempotencyService(engine),
    /** A running attempt, the body of a replay, or the code of a refusal. */
    ask: (key: string, asking?: Asking): Promise<Run | string> =>
      begin(key, asking).then(
        (outcome) => (outcome instanceof Run ? outcome : outcome.body.toString()),
        (error: IdempotencyError) => error.code,
      ),
    async own(key: string, asking?: Asking): Promise<Run> {
      const outcome = await begin(key, asking);
      if (outcome instanceof Run) return outcome;
      throw new Error(`${key} was replayed`);
    },
    close(): Promise<void> {
      runs.forEach(abandon);
      return (closing ??= engine.close().then(() => dataSource.destroy()));
    },
  };
}

/** A database with a table for the app's own writes, a proxy in front of it, and any number of instances. */
export async function openSite() {
  const database = await createDatabase();
  await database.query('CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(64) NOT NULL)');
  const proxy = await MysqlProxy.start(database.upstream);
  const instances: Instance[] = [];
  const open = async (url: string, options: Partial<IdempotencyOptions> = {}, appOptions?: object) => {
    const instance = await openInstance(url, options, appOptions);
    instances.push(instance);
    return instance;
  };
  closers.push(async () => {
    proxy.heal();
    await Promise.all(instances.map((instance) => instance.close()));
    await proxy.close();
    await database.drop();
  });
  return {
    ...database,
    proxy,
    direct: (options?: Partial<IdempotencyOptions>, appOptions?: object) =>
      open(database.url, options, appOptions),
    proxied: (options?: Partial<IdempotencyOptions>) => open(proxy.url(database.name), options),
    /** Runs statements in a session of their own, which keeps its locks until the returned function is called. */
    async lock(...statements: string[]): Promise<() => Promise<void>> {
      const session = await createConnection(database.url);
      closers.push(async () => session.destroy());
      for (const statement of statements) await session.query(statement);
      return () => session.end();
    },
    /** Resolves once `count` statements that hold `text` are under way in this database. */
    waitForStatements: (text: string, count = 1) =>
      until(`${count} of ${text}`, async () => {
        const threads = await database.query('SHOW FULL PROCESSLIST');
        return (
          threads.filter(({ db, Info }) => db === database.name && String(Info).includes(text)).length >=
          count
        );
      }),

    orders: async () =>
      (await database.query<{ name: string }>('SELECT name FROM orders ORDER BY name')).map(
        ({ name }) => name,
      ),
    /** As if the attempt's process had been gone for a lease. The attempt itself can still try to write. */
    async lapse(attempt: Run): Promise<void> {
      attemptOf.get(attempt)!.stopHolding();
      // By primary key, because a scan would lock the rows of other keys.
      const [row] = await database.query('SELECT scope FROM onceover_keys WHERE execution_id=?', [
        Buffer.from(attempt.id.replaceAll('-', ''), 'hex'),
      ]);
      await database.query(
        `UPDATE onceover_keys SET lease_until='2000-01-01' WHERE scope=? AND idempotency_key=?`,
        [row!.scope, attempt.key],
      );
    },
  };
}

export function placeOrder(name: string) {
  return async (manager: EntityManager) => {
    await manager.query('INSERT INTO orders (name) VALUES (?)', [name]);
    return name;
  };
}

/** A function for requests to share. */
export async function placeOrders(manager: EntityManager, names: string[]) {
  for (const name of names) await placeOrder(name)(manager);
}

/** Ends an attempt as a transport does. It resolves to the ending, or to the code that the caller gets instead. */
export async function finish(attempt: Run, body = 'done', status = 200): Promise<string> {
  if (status < 400) attempt.returned();
  else await attempt.threw(new Error(body));
  return attemptOf
    .get(attempt)!
    .finish(status, () => ({ status, headers: {}, body: Buffer.from(body) }))
    .catch((error: IdempotencyError) => error.code);
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
