import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import type { Logger } from 'pino';
import { MAX_BODY_BYTES, sendError } from './api/error.filter.js';
import { parseJsonBodies } from './api/json-body.js';
import { requestIdOf } from './api/request-id.js';
import { asNestLogger, createLog } from './observability/log.js';
import { Metrics } from './observability/metrics.js';
import { observeRequests } from './observability/requests.js';
import { loadCatalog } from '../vendors/index.js';
import { migrateService } from './schema.js';
import { ServiceModule } from '../service.module.js';
import type { Settings } from './settings.js';

export interface Service {
  app: NestFastifyApplication;
  url: string;
  log: Logger;
}

/** Migrates, then listens. `app.close()` lets running calls finish first. */
export async function serve(settings: Settings): Promise<Service> {
  const catalog = loadCatalog(settings.productsFile, settings.env);
  await migrateService(settings.database);

  const adapter = new FastifyAdapter({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 30_000,
    genReqId: requestIdOf,
    frameworkErrors: sendError,
    // By the time that the server closes, the library has drained and only idle connections are left.
    forceCloseConnections: true,
    return503OnClosing: false,
  });
  parseJsonBodies(adapter.getInstance());
  const log = createLog(settings.logLevel);
  const app = await NestFactory.create<NestFastifyApplication>(
    ServiceModule.register(settings, catalog),
    adapter,
    {
      logger: asNestLogger(log),
      bodyParser: false,
      abortOnError: false,
    },
  );
  observeRequests(adapter.getInstance(), log, settings.operatorToken ? app.get(Metrics) : undefined);
  try {
    await app.listen(settings.port, settings.host);
  } catch (cause) {
    await app.close();
    throw new Error(`Cannot listen on HOST and PORT: ${(cause as Error).message}`, { cause });
  }
  return { app, log, url: await app.getUrl() };
}
