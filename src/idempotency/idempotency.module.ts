import type { EventEmitter } from 'node:events';
import {
  ConfigurableModuleBuilder,
  Logger,
  Module,
  type ConfigurableModuleAsyncOptions,
  type OnApplicationShutdown,
  type OnModuleInit,
  type Provider,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { DataSource } from 'typeorm';
import { Engine } from './engine.js';
import { surroundHooks } from './hook-order.patch.js';
import { IdempotencyService } from './idempotency.service.js';
import { watchJsonBodies } from './transports/http/sent-json.patch.js';
import { refuseUnknown, resolveSettings, type IdempotencyOptions } from './options.js';
import { ProtectedRoutes } from './protected-routes.js';
import { ResultCache } from './result-cache/result-cache.js';
import { findSavedMethods } from './saved-call.decorators.js';
import { handleSignals, stopHandlingSignals } from './signals.js';
import { loadTracing } from './tracing.js';

export interface DataSourceChoice {
  /** The `name` that was given to `TypeOrmModule.forRoot()`. Default: the app's default DataSource. */
  dataSource?: string;
}

/** What `useClass` and `useExisting` name. */
export interface IdempotencyOptionsFactory {
  createIdempotencyOptions(): IdempotencyOptions | Promise<IdempotencyOptions>;
}

export type IdempotencyAsyncOptions = DataSourceChoice &
  ConfigurableModuleAsyncOptions<IdempotencyOptions, keyof IdempotencyOptionsFactory>;

const OPTIONS = Symbol('IdempotencyOptions');

const ASYNC_OPTIONS = [
  'imports',
  'inject',
  'useFactory',
  'useClass',
  'useExisting',
  'provideInjectionTokensFrom',
  'dataSource',
];

function engineProvider(name: string | undefined): Provider {
  // The tokens of @nestjs/typeorm, which the library does not load.
  const token = name === undefined || name === 'default' ? DataSource : `${name}DataSource`;
  return {
    provide: Engine,
    inject: [{ token, optional: true }, OPTIONS],
    async useFactory(dataSource: DataSource | undefined, options: IdempotencyOptions) {
      const settings = resolveSettings(options);
      const log = new Logger('Onceover');
      await loadTracing();
      if (settings.url !== undefined) {
        if (name !== undefined) throw new TypeError('IdempotencyModule: give url or dataSource, not both');
        return Engine.connect(settings.url, settings, log);
      }
      if (dataSource) return Engine.open(dataSource, settings, log);
      throw new Error(
        `IdempotencyModule: the app has no ${name ?? 'default'} DataSource. Import TypeOrmModule.forRoot(), or pass url`,
      );
    },
  };
}

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<IdempotencyOptions>({
  optionsInjectionToken: OPTIONS,
})
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createIdempotencyOptions')
  .setExtras<DataSourceChoice>({ dataSource: undefined }, (definition, { dataSource }) => ({
    ...definition,
    global: true,
    providers: [...(definition.providers ?? []), engineProvider(dataSource)],
    exports: [Engine],
  }))
  .build();

@Module({
  providers: [
    { provide: ResultCache, inject: [Engine], useFactory: (engine: Engine) => engine.cache },
    {
      provide: ProtectedRoutes,
      inject: [ModulesContainer, Engine],
      useFactory: (modules: ModulesContainer, engine: Engine) =>
        ProtectedRoutes.prepare(modules, engine).catch(async (error: unknown) => {
          // Nest closes nothing of an app that fails to boot.
          await engine.close();
          throw error;
        }),
    },
    IdempotencyService,
  ],
  exports: [ResultCache, ProtectedRoutes, IdempotencyService],
})
export class IdempotencyModule
  extends ConfigurableModuleClass
  implements OnModuleInit, OnApplicationShutdown
{
  constructor(
    private readonly adapterHost: HttpAdapterHost,
    private readonly routes: ProtectedRoutes,
    private readonly engine: Engine,
    modules: ModulesContainer,
  ) {
    super();
    surroundHooks(modules, engine.pending, () => {
      engine.startWatching(findSavedMethods(modules));
      if (engine.settings.handleSignals) handleSignals(engine.pending);
    });
  }

  static override forRootAsync(options: IdempotencyAsyncOptions) {
    refuseUnknown(options, ASYNC_OPTIONS, 'IdempotencyModule.forRootAsync');
    return super.forRootAsync(options);
  }

  onModuleInit(): void {
    const { httpAdapter } = this.adapterHost;
    // A microservice or a standalone app has no HTTP server.
    const server = httpAdapter?.getHttpServer() as EventEmitter | undefined;
    if (!server?.prependListener) return;
    watchJsonBodies(server, (url) => this.routes.mayUseKeyOption(url));
  }

  async onApplicationShutdown(): Promise<void> {
    await this.engine.close();
    stopHandlingSignals(this.engine.pending);
  }
}
