import { DataSource } from 'typeorm';
import { Sealer } from '../shared/encryption/sealer.js';
import { Database, type Log } from '../shared/mysql/database.js';
import { migrate } from '../shared/mysql/migrate.js';
import { Periodic } from '../shared/mysql/periodic.js';
import { readServerSettings, type ServerSettings } from '../shared/mysql/server-settings.js';
import { sql } from '../shared/mysql/sql.js';
import { sweep, SWEEP_INTERVAL_MS } from '../shared/mysql/sweep.js';
import { connectionOptions } from '../shared/mysql/url.js';
import { RecordCodec } from './codec/record-codec.js';
import { StepValues } from './codec/step-value.js';
import type { LifecycleContext } from './core/context.js';
import { Events } from './core/events.js';
import { InFlight } from './core/in-flight.js';
import { Lapses } from './core/lapses.js';
import { Leases } from './core/leases.js';
import { Lifecycle } from './core/lifecycle.js';
import { PendingWork } from './core/pending-work.js';
import { UnrecordedExecution } from './core/unrecorded-execution.js';
import { DeferredCalls } from './recovery/deferred-calls.js';
import { recoverer } from './recovery/recoverer.js';
import { Runner, type SavedMethod } from './recovery/runner.js';
import { Reporter } from './recovery/reporter.js';
import { prepareCommitHooks } from './transaction/typeorm-transactional.patch.js';
import { loadTransformer } from './optional-packages.js';
import { POLL_MS, UNKNOWN_NAME_MS } from './durations.js';
import type { Policy, RouteSettings, Settings } from './options.js';
import { ResultCache } from './result-cache/result-cache.js';
import { idempotencyMigrations } from './schema.js';
import { AttemptStore } from './store/attempt-store.js';
import { ClaimStore } from './store/claim-store.js';
import { KeyStates } from './store/key-states.js';
import { KeyTable } from './store/key-table.js';
import { RecoveryStore } from './store/recovery-store.js';
import { SharedCommits } from './store/shared-commits.js';
import { Transactions } from './transaction/transactions.js';
import { UnfinishedKeys } from './store/unfinished-keys.js';

/** Creates, wires and closes every part of the library that uses MySQL. */
export class Engine {
  /** True of the stand-in that an app's tests can provide, which has no database and records nothing. */
  readonly isPassThrough: boolean = false;
  readonly context: LifecycleContext;
  readonly lifecycle: Lifecycle;
  readonly cache: ResultCache;
  readonly events: Events;
  readonly pending: PendingWork;
  readonly codec: RecordCodec;
  readonly table: KeyTable;
  readonly tables: KeyStates;
  readonly leases: Leases;
  readonly lapses: Lapses;
  readonly unfinished: UnfinishedKeys;
  readonly transactions: Transactions;
  readonly runner: Runner;
  readonly deferred: DeferredCalls;
  private ownDataSource?: DataSource;
  private closed?: Promise<void>;
  /** By handler, so that a recovery has the limits of its route. */
  private readonly policies = new Map<string, Policy>();
  private readonly tasks: Periodic[] = [];

  private constructor(
    readonly settings: Settings,
    readonly database: Database,
    leaseDatabase: Database,
    server: ServerSettings,
    sealer: Sealer,
    private readonly log: Log,
  ) {
    const { tablePrefix, leaseMs } = settings;
    const table = (this.table = new KeyTable(tablePrefix, server.hasSnapshotIsolation));
    this.cache = new ResultCache(database, sealer, log, tablePrefix);
    this.events = new Events(log);
    this.pending = new PendingWork(leaseMs, log);
    const values = new StepValues(database.appDataSource, undefined, settings.classes);
    this.codec = new RecordCodec(sealer, values, log);
    this.transactions = new Transactions(database, settings);
    const inFlight = new InFlight(settings.maxInFlight);
    this.leases = new Leases(leaseDatabase, table, inFlight, leaseMs, log);
    this.lapses = new Lapses(database, table, this.leases);
    this.tables = new KeyStates(tablePrefix, leaseMs);
    const context = (this.context = {
      claims: new ClaimStore(database, table),
      attempts: new AttemptStore(
        database,
        table,
        new SharedCommits(database, table, this.transactions, values),
      ),
      recoveries: new RecoveryStore(database, this.tables),
      transactions: this.transactions,
      leases: this.leases,
      lapses: this.lapses,
      inFlight,
      codec: this.codec,
      pending: this.pending,
      events: this.events,
      log,
    });
    this.lifecycle = new Lifecycle(context);
    const recover = recoverer(this.lifecycle, (handler) => this.policies.get(handler) ?? settings);
    this.runner = new Runner(context, leaseMs, database.appDataSource, recover);
    this.deferred = new DeferredCalls(context, this.runner, leaseMs);
    this.unfinished = new UnfinishedKeys(database, this.tables);
    if (!settings.watch) return;
    this.tasks.push(
      new Periodic(SWEEP_INTERVAL_MS, () => sweep(database, table.sweep), log),
      new Periodic(SWEEP_INTERVAL_MS, () => this.cache.sweep(), log),
    );
  }

  /** For an app without TypeORM. */
  static async connect(url: string, settings: Settings, log: Log): Promise<Engine> {
    let dataSource: DataSource;
    try {
      dataSource = await new DataSource(connectionOptions(url)).initialize();
    } catch (cause) {
      const { message, code } = cause as NodeJS.ErrnoException;
      throw new Error(`IdempotencyModule cannot use url: ${message || code}`, { cause });
    }
    try {
      const engine = await Engine.open(dataSource, settings, log);
      engine.ownDataSource = dataSource;
      return engine;
    } catch (error) {
      await dataSource.destroy();
      throw error;
    }
  }

  static async open(dataSource: DataSource, settings: Settings, log: Log): Promise<Engine> {
    const { tablePrefix } = settings;
    const sealer = new Sealer(settings.encryptionKeys, settings);
    await Promise.all([loadTransformer(), prepareCommitHooks(dataSource)]);
    if (settings.migrate)
      await migrate(dataSource, idempotencyMigrations(tablePrefix), `${tablePrefix}migrations`);
    const database = await Database.open(dataSource, log);
    let engine: Engine;
    try {
      const server = await readServerSettings(database);
      if (server.undurable.length > 0)
        log.warn(
          `MySQL may lose commits in a crash, and their keys would then run again: ${server.undurable.join(' and ')}, not 1`,
        );
      engine = new Engine(settings, database, await Database.open(dataSource, log, 1), server, sealer, log);
    } catch (error) {
      await database.close();
      throw error;
    }
    try {
      await database.rows(
        sql`SELECT label, run_at FROM ${engine.table.name} FORCE INDEX (by_state), ${engine.tables.recoveries} LIMIT 0`,
      );
    } catch (cause) {
      await engine.close();
      throw new Error(
        `IdempotencyModule cannot read ${engine.table.name.text}, or its schema is behind. With migrate: false, run idempotencyMigrations() first.`,
        { cause },
      );
    }
    return engine;
  }

  addRoute(policy: Policy): void {
    this.policies.set(policy.handler, policy);
    this.transactions.expect(policy);
  }

  /** Starts to report unfinished keys, and to run saved calls. Call it once the app's providers are ready. */
  startWatching(methods: Map<string, SavedMethod>): void {
    const { runner, log } = this;
    runner.methods = methods;
    this.tables.knownNames = runner.namesOf('Recoverable');
    if (!this.settings.watch) return;
    for (const task of [new Reporter(this.context, this.unfinished), runner])
      this.tasks.push(new Periodic(POLL_MS, () => task.poll(), log));
    this.tasks.push(new Periodic(UNKNOWN_NAME_MS, () => runner.reportUnknownNames(), log));
  }

  /** For a call that has no key. */
  unrecordedExecution(route?: RouteSettings): UnrecordedExecution {
    const { transactions } = this;
    const owner = { policy: route ?? { ...this.settings, handler: 'A handler' } };
    return new UnrecordedExecution((work, step) =>
      transactions.runStep(step, transactions.create(owner), work),
    );
  }

  close(): Promise<void> {
    return (this.closed ??= this.shutDown());
  }

  private async shutDown(): Promise<void> {
    await this.pending.drain();
    await Promise.all(this.tasks.map((periodic) => periodic.stop()));
    await Promise.all([
      this.leases.close(),
      this.database.close(),
      this.transactions.close(),
      this.ownDataSource?.destroy(),
    ]);
  }
}
