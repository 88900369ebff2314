import { DataSource } from 'typeorm';
import { Sealer } from '../shared/encryption/sealer.js';
import { Database, type Log } from '../shared/mysql/database.js';
import { migrate } from '../shared/mysql/migrate.js';
import { Periodic } from '../shared/mysql/periodic.js';
import { checkServer } from '../shared/mysql/server-settings.js';
import { identifier, sql } from '../shared/mysql/sql.js';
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
import { Runner, type SavedMethod } from './recovery/runner.js';
import { reportUnfinished } from './recovery/reporter.js';
import { prepareCommitHooks } from './transaction/typeorm-transactional.patch.js';
import { loadTransformer } from './optional-packages.js';
import { POLL_MS, UNKNOWN_NAME_MS } from './durations.js';
import type { RouteSettings, Settings } from './options.js';
import { ResultCache } from './result-cache/result-cache.js';
import { idempotencyMigrations } from './schema.js';
import { AttemptStore } from './store/attempt-store.js';
import { ClaimStore } from './store/claim-store.js';
import { KeyStates } from './store/key-states.js';
import { KeyTable } from './store/key-table.js';
import { RecoveryStore } from './store/recovery-store.js';
import { SharedCommits } from './store/shared-commits.js';
import { Transactions } from './transaction/transactions.js';

/** Creates, wires and closes every part of the library that uses MySQL. */
export class Engine implements LifecycleContext {
  /** True of the stand-in that an app's tests can provide, which has no database and records nothing. */
  readonly isPassThrough: boolean = false;
  readonly log = this.database.log;
  readonly events = new Events(this.log);
  readonly pending = new PendingWork(this.settings.leaseMs, this.log);
  readonly inFlight = new InFlight(this.settings.maxInFlight);
  readonly cache = new ResultCache(this.database, this.sealer, this.settings.tablePrefix);
  private readonly values = new StepValues(this.database.appDataSource, undefined, this.settings.classes);
  readonly codec = new RecordCodec(this.sealer, this.values, this.log);
  readonly transactions = new Transactions(this.database, this.settings);
  readonly states = new KeyStates(this.database, this.settings);
  readonly claims = new ClaimStore(this.database, this.table);
  private readonly shared = new SharedCommits(this.database, this.table, this.transactions, this.values);
  readonly attempts = new AttemptStore(this.database, this.table, this.shared);
  readonly recoveries = new RecoveryStore(this.database, this.states);
  readonly leases: Leases = new Leases(this, this.leaseDatabase);
  readonly lapses: Lapses = new Lapses(this);
  readonly lifecycle: Lifecycle = new Lifecycle(this);
  readonly runner: Runner = new Runner(this, this.lifecycle);
  readonly deferred: DeferredCalls = new DeferredCalls(this, this.runner);
  private ownDataSource?: DataSource;
  private closed?: Promise<void>;
  private readonly tasks: Periodic[] = [];

  private constructor(
    readonly settings: Settings,
    readonly database: Database,
    private readonly leaseDatabase: Database,
    readonly table: KeyTable,
    private readonly sealer: Sealer,
  ) {
    this.every(SWEEP_INTERVAL_MS, () => sweep(database, table.sweep));
    this.every(SWEEP_INTERVAL_MS, () => this.cache.sweep());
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
    try {
      const table = new KeyTable(tablePrefix, await checkServer(database));
      const recoveries = identifier(`${tablePrefix}recoveries`);
      await database
        .rows(sql`SELECT label, run_at FROM ${table.name} FORCE INDEX (by_state), ${recoveries} LIMIT 0`)
        .catch((cause: unknown) => {
          throw new Error(
            `IdempotencyModule cannot read ${table.name.text}, or its schema is behind. With migrate: false, run idempotencyMigrations() first.`,
            { cause },
          );
        });
      return new Engine(settings, database, await Database.open(dataSource, log, 1), table, sealer);
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  /** Starts to report unfinished keys, and to run saved calls. Call it once the app's providers are ready. */
  startWatching(methods: Map<string, SavedMethod>): void {
    const { runner, states } = this;
    runner.methods = methods;
    states.knownNames = runner.namesOf('Recoverable');
    this.every(POLL_MS, () => reportUnfinished(this, states));
    this.every(POLL_MS, () => runner.poll());
    this.every(UNKNOWN_NAME_MS, () => runner.reportUnknownNames());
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

  private every(intervalMs: number, task: () => Promise<boolean | void>): void {
    if (this.settings.watch) this.tasks.push(new Periodic(intervalMs, task, this.log));
  }

  private async shutDown(): Promise<void> {
    await this.pending.drain();
    await Promise.all(this.tasks.map((periodic) => periodic.stop()));
    await Promise.all([
      this.leases.close(),
      this.database.close(),
      this.transactions.pool.close(),
      this.ownDataSource?.destroy(),
    ]);
  }
}
