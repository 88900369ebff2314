import { randomUUID } from 'node:crypto';
import { Module, type INestApplication, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Exclude } from 'class-transformer';
import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { IdempotencyModule, type IdempotencyOptions } from '../../src/index.js';
import { until } from '../faults/wait.js';
import { send, type Sending } from './http.js';
import { createDatabase, type TestDatabase } from './mysql.js';

// Nest 11 has no Node platform.
const node = process.env.SUITE === 'nest11' ? undefined : (await import('@nestjs/platform-node')).NodeAdapter;
const ADAPTERS = { express: ExpressAdapter, fastify: FastifyAdapter, node: node! };

export type Platform = keyof typeof ADAPTERS;
export const PLATFORMS = (Object.keys(ADAPTERS) as Platform[]).filter((name) => ADAPTERS[name]);

@Entity('orders')
export class Order {
  @PrimaryGeneratedColumn() id!: number;
  @Column({ type: 'varchar' }) item!: string;
  @Exclude() @Column({ type: 'varchar', default: 'top-secret' }) secret!: string;
}

export interface AppSetup extends ModuleMetadata {
  platform?: Platform;
  options?: Partial<IdempotencyOptions>;
  configure?: (app: INestApplication) => unknown;
}

export const newKey = (): string => randomUUID();

export function moduleOf(metadata: ModuleMetadata) {
  @Module(metadata)
  class AppModule {}
  return AppModule;
}

export function storageFor(database: TestDatabase, name?: string) {
  return TypeOrmModule.forRoot({
    ...database.options,
    name,
    entities: [Order],
    synchronize: true,
    retryAttempts: 0,
  });
}

/** An app as a user would write it. The `x-account` header stands for authentication. */
export function appModule(
  database: TestDatabase,
  { options, imports = [], controllers, providers }: AppSetup,
) {
  const library = IdempotencyModule.forRoot({
    scope: (request) => request?.headers?.['x-account'] ?? 'acme',
    ...options,
  });
  return moduleOf({ imports: [storageFor(database), library, ...imports], controllers, providers });
}

export async function listen(module: object, { platform = 'express', configure }: AppSetup = {}) {
  const app = await NestFactory.create(module as never, new ADAPTERS[platform](), {
    logger: false,
    abortOnError: false,
  });
  await configure?.(app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  return { app, url, send: (path: string, sending?: Sending) => send(url + path, sending) };
}

export type RunningApp = Awaited<ReturnType<typeof listen>>;

function startApp(database: TestDatabase, setup: AppSetup): Promise<RunningApp> {
  return listen(appModule(database, setup), setup);
}

/** A database for the enclosing `describe`, and a place for the apps to close before it is dropped. */
export function useDatabase() {
  const apps: { close(): Promise<void> }[] = [];
  const held = {
    database: undefined as unknown as TestDatabase,
    closeLater: <App extends (typeof apps)[number]>(app: App) => (apps.push(app), app),
    async start(setup: AppSetup) {
      const running = await startApp(held.database, setup);
      apps.push(running.app);
      return running;
    },
    countOrders: async (item: string) =>
      (await held.database.query('SELECT 1 FROM orders WHERE item=?', [item])).length,
    /** Every stored response and step, as text. */
    async storedText() {
      const rows = await held.database.query<Record<string, Buffer>>(
        'SELECT response, steps FROM onceover_keys',
      );
      return rows.flatMap((row) => Object.values(row).map(String)).join();
    },
  };
  beforeAll(async () => void (held.database = await createDatabase()));
  afterAll(async () => {
    await Promise.all(apps.map((app) => app.close()));
    await held.database.drop();
  });
  return held;
}

/** Two instances of one app on one database, for the enclosing `describe`. */
export function useApps(setup: AppSetup) {
  const apps = Object.assign(useDatabase(), {
    a: undefined as unknown as RunningApp,
    b: undefined as unknown as RunningApp,
    /** Sends a request with a new key to one instance, then the same to the other. */
    async twice(path: string, sending: Sending = {}) {
      const request = { key: newKey(), ...sending };
      return [await apps.a.send(path, request), await apps.b.send(path, request)] as const;
    },
    /** Repeats a request for as long as its key is in progress. */
    settled: (path: string, sending: Sending) =>
      eventually(async () => {
        const response = await apps.b.send(path, sending);
        return response.text.includes('request_in_progress') ? undefined : response;
      }),
  });
  beforeAll(async () => {
    apps.a = await apps.start(setup);
    apps.b = await apps.start(setup);
  });
  return apps;
}

/** `until`, with the check's own source as its description. */
export function eventually<T>(check: () => T | Promise<T>) {
  return until(`this to come true: ${String(check)}`, check);
}

/** Counts a handler's runs in each test, and holds it where the test wants. */
export function useProbe() {
  const probe = {
    runs: 0,
    gate: Promise.resolve(),
    open: () => {},
    /** Handlers that call `pass` from now on wait for `open`. */
    close: () => void (probe.gate = new Promise((resolve) => (probe.open = resolve))),
    async pass(): Promise<number> {
      const run = ++probe.runs;
      await probe.gate;
      return run;
    },
    entered: (runs = 1) => eventually(() => probe.runs >= runs),
  };
  beforeEach(() => void (probe.runs = 0));
  afterEach(() => probe.open());
  return probe;
}
