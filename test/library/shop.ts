// An ordinary app: entities, an injected repository, a tenant in nestjs-cls, and a subscriber that stamps it.
import type { TransactionHost as Host } from '@nestjs-cls/transactional';
import type { TransactionalAdapterTypeOrm as Adapter } from '@nestjs-cls/transactional-adapter-typeorm';
import {
  Body,
  Controller,
  HttpException,
  Post,
  Req,
  RequestTimeoutException,
  UseInterceptors,
} from '@nestjs/common';
import { getRepositoryToken, TypeOrmModule } from '@nestjs/typeorm';
import { catchError, concatMap, defer, lastValueFrom, of, raceWith, retry, Subject, throwError } from 'rxjs';
import {
  BeforeInsert,
  Column,
  DataSource,
  Entity,
  EventSubscriber,
  ManyToOne,
  OneToMany,
  PrimaryGeneratedColumn,
  type Repository,
} from 'typeorm';
import {
  addTransactionalDataSource,
  deleteDataSourceByName,
  initializeTransactionalContext,
  runInTransaction,
  StorageDriver,
} from 'typeorm-transactional';
import {
  CurrentExecution,
  IdempotencyModule,
  IdempotencyService,
  Idempotent,
  outsideTransaction,
  type Execution,
  type IdempotencyOptions,
} from '../../src/index.js';
import type { Sending } from '../support/http.js';
import { listen, moduleOf, newKey, useDatabase, type RunningApp } from '../support/library-app.js';
import { allowRequireOfNest } from '../support/require-esm.js';
import { begunRunner, ending, withRunner } from './runners.js';

await allowRequireOfNest();
const { ClsModule, ClsServiceManager } = await import('nestjs-cls');
const { ClsPluginTransactional, TransactionHost } = await import('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = await import('@nestjs-cls/transactional-adapter-typeorm');

initializeTransactionalContext({ storageDriver: StorageDriver.ASYNC_LOCAL_STORAGE });

@Entity('notes')
export class Note {
  @PrimaryGeneratedColumn() id!: number;
  @Column({ type: 'varchar', length: 64, unique: true }) name!: string;
  @Column({ type: 'varchar', nullable: true }) tenant?: string;
  @Column({ type: 'varchar', nullable: true }) password?: string;
  @ManyToOne(() => Note) parent?: unknown;
  @OneToMany(() => Note, (note) => note.parent as Note, { cascade: true }) children?: Note[];

  @BeforeInsert() hash() {
    this.password &&= `hash(${this.password})`;
  }
}

export const tenant = (): string | undefined => ClsServiceManager.getClsService().get('tenant');

export const fail = (status: number): never => {
  throw new HttpException(`failed with ${status}`, status);
};

type Script = (execution: Execution, body: { name: string }, request) => unknown;

/** What the subscriber has heard in this test. */
export const heard: string[] = [];

@EventSubscriber()
class Stamper {
  beforeInsert({ entity }) {
    entity.tenant = tenant();
  }
  afterTransactionCommit() {
    heard.push('commit');
  }
  afterTransactionRollback() {
    heard.push('rollback');
  }
}

/** Serves `/MODE`, and `/MODE/INTERCEPTOR` for each interceptor below. Every route runs `shop.script`. */
export function useShop({
  poolSize = 2,
  options = {} as Partial<IdempotencyOptions>,
  storage = {},
  modes: only = undefined as string[] | undefined,
  more = {} as { imports?; providers?; entities? },
} = {}) {
  const held = useDatabase();
  const timeIsUp = new Subject<void>();
  const shop = {
    held,
    runs: 0,
    /** The errors that the library has logged in this test. */
    logged: [] as string[],
    /** What an interceptor that opens a transaction does in it before the handler. */
    beforeHandler: (_manager): unknown => undefined,
    /** The interceptor `custom`. */
    intercept: (_request, next): unknown => next.handle(),
    script: (() => undefined) as Script,
    app: undefined as unknown as RunningApp,
    dataSource: undefined as unknown as DataSource,
    notes: undefined as unknown as Repository<Note>,
    txHost: undefined as unknown as Host<Adapter>,
    keys: undefined as unknown as IdempotencyService,
    save: (name: string) => shop.notes.save(shop.notes.create({ name })),
    /** Makes the interceptor `limited` answer 408 for the requests that are running. */
    timeOut: () => timeIsUp.next(),
    /** The committed rows, as another connection sees them. */
    rows: () => shop.query<Note>('SELECT * FROM notes ORDER BY name'),
    query: <Row = Record<string, unknown>>(text: string, values?: unknown[]) =>
      outsideTransaction(() => held.database.query<Row>(text, values)),
    names: async () => (await shop.rows()).map(({ name }) => name),
    /** Each way in which an app begins a transaction of its own. `work` gets its manager. */
    nestings: {
      'dataSource.transaction': (work, level?) =>
        level ? shop.dataSource.transaction(level, work) : shop.dataSource.transaction(work),
      'a query runner': (work, level?) => withRunner(shop.dataSource, work, level),
      'typeorm-transactional': (work, isolationLevel?) =>
        runInTransaction(() => work(shop.notes.manager), { isolationLevel }),
      '@nestjs-cls/transactional': (work, isolationLevel?) =>
        shop.txHost.withTransaction({ isolationLevel }, () => work(shop.txHost.tx)),
    } as Record<string, (work, level?) => Promise<unknown>>,
    /** The status of one call of `script`, and the names that are committed after it. */
    async outcome(this: void, script: Script, path = '/transactional', sending?: Sending) {
      shop.script = script;
      return [(await shop.send(path, sending)).status, await shop.names()];
    },
    /** Expects that a call of `script` fails, keeps nothing, and logs its handler and `cause`. */
    async expectRefusal(script: Script, cause: string, path = '/transactional') {
      const before = await shop.names();
      shop.logged.length = 0;
      expect(await shop.outcome(script, path)).toEqual([500, before]);
      expect(shop.logged).toContainEqual(expect.stringMatching(`^Scripted.handle was refused: .*${cause}`));
    },
    send: (path: string, sending: Sending = {}) => shop.app.send(path, { key: newKey(), ...sending }),
    async twice(path: string, key = newKey()) {
      return [await shop.send(path, { key }), await shop.send(path, { key })] as const;
    },
    /** Sends `count` requests at once, each with a name and a tenant of its own. */
    crowd: (path: string, count: number) =>
      Promise.all(
        Array.from({ length: count }, (_, n) =>
          shop.send(path, { body: { name: `n${n}` }, headers: { 'x-tenant': `n${n}` } }),
        ),
      ),
  };

  const operators = {
    '': (source) => source,
    retried: retry(1),
    forgiving: catchError(() => of({ forgiven: true })),
    audited: concatMap((value) => shop.save('audit').then(() => value)),
    logging: catchError((error) => shop.save('error log').then(() => Promise.reject(error))),
    limited: raceWith(timeIsUp.pipe(concatMap(() => throwError(() => new RequestTimeoutException())))),
  };
  const inOuter = async (manager, request, next) => {
    await shop.beforeHandler((request.manager = manager));
    return lastValueFrom(next.handle());
  };
  const endingIn = async (runner, request, next) => {
    await shop.beforeHandler((request.manager = runner.manager));
    return next.handle().pipe(ending(runner));
  };
  const interceptors = {
    ...Object.fromEntries(
      Object.entries(operators).map(([name, operator]) => [
        name,
        (_request, next) => next.handle().pipe(operator),
      ]),
    ),
    callback: (request, next) =>
      defer(() => shop.dataSource.transaction((manager) => inOuter(manager, request, next))),
    runner: (request, next) =>
      defer(() => withRunner(shop.dataSource, (manager) => inOuter(manager, request, next))),
    cls: (request, next) =>
      defer(() => shop.txHost.withTransaction(() => inOuter(shop.txHost.tx, request, next))),
    decorator: (request, next) =>
      defer(() => runInTransaction(() => inOuter(shop.notes.manager, request, next))),
    operators: async (request, next) => {
      const runner = shop.dataSource.createQueryRunner();
      await runner.connect();
      await runner.startTransaction();
      return endingIn(runner, request, next);
    },
    /** The async context does not show this transaction, since another function has begun it. */
    helper: async (request, next) => endingIn(await begunRunner(shop.dataSource), request, next),
    custom: (request, next) => shop.intercept(request, next),
  };
  const modes = {
    bare: undefined,
    plain: {},
    resumable: { resumable: true },
    transactional: { transactional: true },
    committed: { transactional: true, isolation: 'READ COMMITTED' },
    repeatable: { transactional: true, isolation: 'REPEATABLE READ' },
    'resumable-committed': { resumable: true, isolation: 'READ COMMITTED' },
    optional: { transactional: true, required: false },
    'optional-plain': { required: false },
    lenient: { transactional: true, strictTransactions: false },
  } as const;
  const controllers = Object.entries(modes)
    .filter(([mode]) => only?.includes(mode) ?? true)
    .flatMap(([mode, chosen]) =>
      Object.entries(interceptors).map(([name, intercept]) => {
        const unused = () => undefined;
        @Controller(`${mode}/${name}`)
        class Scripted {
          @Post()
          @UseInterceptors({ intercept: (context, next) => intercept(context.getArgByIndex(0), next) })
          @(chosen ? Idempotent({ ...chosen, releaseOn: [423] }) : unused)
          handle(@(chosen ? CurrentExecution() : unused) execution: Execution, @Body() body, @Req() request) {
            shop.runs++;
            return shop.script(execution, body, request);
          }
        }
        return Scripted;
      }),
    );

  beforeAll(async () => {
    const imports = [
      TypeOrmModule.forRootAsync({
        useFactory: () => ({
          ...held.database.options,
          poolSize,
          entities: [Note, ...(more.entities ?? [])],
          subscribers: [Stamper],
          synchronize: true,
          ...storage,
        }),
        dataSourceFactory: async (chosen) => addTransactionalDataSource(new DataSource(chosen!)),
      }),
      TypeOrmModule.forFeature([Note]),
      ClsModule.forRoot({
        global: true,
        middleware: { mount: true, setup: (cls, request) => cls.set('tenant', request.headers['x-tenant']) },
        plugins: [
          new ClsPluginTransactional({
            adapter: new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource }),
          }),
        ],
      }),
      IdempotencyModule.forRoot({ scope: () => 'acme', ...options }),
      ...(more.imports ?? []),
    ];
    shop.app = await listen(moduleOf({ imports, controllers, providers: more.providers }), {
      configure: (app) =>
        app.useLogger({ log() {}, warn() {}, error: (text) => shop.logged.push(String(text)) }),
    });
    const app = held.closeLater(shop.app.app);
    shop.dataSource = app.get(DataSource);
    shop.notes = app.get(getRepositoryToken(Note));
    shop.txHost = app.get(TransactionHost);
    shop.keys = app.get(IdempotencyService);
  });
  beforeEach(async () => {
    shop.runs = heard.length = shop.logged.length = 0;
    shop.beforeHandler = () => undefined;
    await held.database.query('DELETE FROM notes ORDER BY id DESC');
  });
  afterAll(() => void deleteDataSourceByName('default'));
  return shop;
}
