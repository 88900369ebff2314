import type { EventEmitter } from 'node:events';
import {
  Logger,
  Module,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  type OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { DataSource } from 'typeorm';
import { ResultCache } from './result-cache/result-cache.js';
import { Engine } from './engine.js';
import { speedUpExpress } from './internals/express-objects.js';
import { watchJsonBodies } from './internals/sent-json.js';
import { resolveSettings, type IdempotencyOptions } from './options.js';
import { IdempotencyService } from './idempotency.service.js';
import { prepareRoutes } from './prepare-routes.js';
import { Shutdown } from './shutdown.js';

export interface DataSourceChoice {
  /** The `name` that was given to `TypeOrmModule.forRoot()`. Default: the app's default DataSource. */
  dataSource?: string;
}

export interface IdempotencyAsyncOptions
  extends
    DataSourceChoice,
    Pick<ModuleMetadata, 'imports'>,
    Pick<FactoryProvider<IdempotencyOptions>, 'useFactory' | 'inject'> {}

const OPTIONS = Symbol('IdempotencyOptions');
const ROUTES_PREPARED = Symbol('IdempotentRoutes');

@Module({})
export class IdempotencyModule implements OnModuleInit {
  constructor(
    private readonly adapterHost: HttpAdapterHost,
    private readonly engine: Engine,
  ) {}

  onModuleInit(): void {
    const { httpAdapter } = this.adapterHost;
    // A microservice or a standalone app has no HTTP server.
    const server = httpAdapter?.getHttpServer() as EventEmitter | undefined;
    if (!server?.prependListener) return;
    watchJsonBodies(server, this.engine.hasKeySelector);
    if (httpAdapter.getType() === 'express') speedUpExpress(server);
  }

  static forRoot({ dataSource, ...options }: IdempotencyOptions & DataSourceChoice): DynamicModule {
    return this.forRootAsync({ dataSource, useFactory: () => options });
  }

  static forRootAsync({
    dataSource = 'default',
    imports,
    useFactory,
    inject,
  }: IdempotencyAsyncOptions): DynamicModule {
    return {
      module: IdempotencyModule,
      global: true,
      imports,
      providers: [
        { provide: OPTIONS, useFactory, inject },
        {
          provide: Engine,
          // The tokens of @nestjs/typeorm, which the library does not load.
          inject: [dataSource === 'default' ? DataSource : `${dataSource}DataSource`, OPTIONS],
          useFactory: (source: DataSource, options: IdempotencyOptions) =>
            Engine.open(source, resolveSettings(options), new Logger('Onceover')),
        },
        { provide: ResultCache, inject: [Engine], useFactory: (engine: Engine) => engine.cache },
        { provide: ROUTES_PREPARED, inject: [ModulesContainer], useFactory: prepareRoutes },
        IdempotencyService,
        Shutdown,
      ],
      exports: [Engine, ResultCache, IdempotencyService],
    };
  }
}
