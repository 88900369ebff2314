// An ordinary app: entities, an injected repository, a tenant in nestjs-cls, and a subscriber that stamps it.
import type { TransactionHost as Host } from '@nestjs-cls/transactional';
import type { TransactionalAdapterTypeOrm as Adapter } from '@nestjs-cls/transactional-adapter-typeorm';
import {
  Body,
  Controller,
  HttpException,
  Post,
  RequestTimeoutException,
  UseInterceptors,
} from '@nestjs/common';
import { getRepositoryToken, TypeOrmModule } from '@nestjs/typeorm';
import { catchError, concatMap, of, raceWith, retry, Subject, throwError } from 'rxjs';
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
  StorageDriver,
} from 'typeorm-transactional';
import {
  CurrentExecution,
  IdempotencyModule,
  IdempotencyService,
  Idempotent,
  type Execution,
  type IdempotencyOptions,
} from '../../src/index.js';
import type { Sending } from '../support/http.js';
import { listen, moduleOf, newKey, useDatabase, type RunningApp } from '../support/library-app.js';
import { allowRequireOfNest } from '../support/require-esm.js';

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

type Script = (execution: Execution, body: { name: string }) => unknown;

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
export function useShop({ poolSize = 2, options = {} as Partial<IdempotencyOptions> } = {}) {
  const held = useDatabase();
  const timeIsUp = new Subject<void>();
  const shop = {
    held,
    runs: 0,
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
    rows: () => held.database.query<Note>('SELECT * FROM notes ORDER BY name'),
    names: async () => (await shop.rows()).map(({ name }) => name),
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
    limited: raceWith(timeIsUp.pipe(concatMap(() => throwError(() => new RequestTimeoutException())))),
  };
  const modes = { plain: {}, resumable: { resumable: true }, transactional: { transactional: true } };
  const controllers = Object.entries(modes).flatMap(([mode, chosen]) =>
    Object.entries(operators).map(([name, operator]) => {
      @Controller(`${mode}/${name}`)
      class Scripted {
        @Post()
        @UseInterceptors({ intercept: (_context, next) => next.handle().pipe(operator) })
        @Idempotent({ ...chosen, releaseOn: [423] })
        handle(@CurrentExecution() execution: Execution, @Body() body) {
          shop.runs++;
          return shop.script(execution, body);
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
          entities: [Note],
          subscribers: [Stamper],
          synchronize: true,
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
    ];
    shop.app = await listen(moduleOf({ imports, controllers }));
    const app = held.closeLater(shop.app.app);
    shop.dataSource = app.get(DataSource);
    shop.notes = app.get(getRepositoryToken(Note));
    shop.txHost = app.get(TransactionHost);
    shop.keys = app.get(IdempotencyService);
  });
  beforeEach(async () => {
    shop.runs = heard.length = 0;
    await held.database.query('DELETE FROM notes ORDER BY id DESC');
  });
  afterAll(() => void deleteDataSourceByName('default'));
  return shop;
}
