import { setFlagsFromString } from 'node:v8';
import type { Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import { routeTestKeys } from '../test-calls/test-calls.controller.js';
import { loadCatalog } from '../vendors/index.js';
import { MAX_BODY_BYTES } from './api/api-error.js';
import { sendError } from './api/error.filter.js';
import { parseJsonBodies } from './api/json-body.js';
import { requestIdOf } from './api/request-id.js';
import { asNestLogger, createLog } from './observability/log.js';
import { Metrics } from './observability/metrics.js';
import { observeRequests } from './observability/requests.js';
import { serveOpenApi } from './openapi/document.js';
import { CONSOLE_PAGE, DOCS_PAGE, staticPage } from './pages.js';
import { migrateService } from './schema.js';
import type { Settings } from './settings.js';
import { loadSettings, withSettings } from './settings.module.js';
import { untilSignal } from './until-signal.js';

/** Serves on the environment's settings until SIGTERM or SIGINT. */
export async function serveUntilSignal(appModule: Type): Promise<void> {
  // After a burst, V8 can take requests' objects for long-lived and allocate them as old, which costs a fifth more time.
  setFlagsFromString('--no-allocation-site-pretenuring');
  const { app, url, log } = await serve(appModule, await loadSettings()).catch((error: unknown) => {
    // When a provider fails, Nest does not close the pools of the others, which would keep the process alive.
    setTimeout(() => process.exit(1), 1000).unref();
    throw error;
  });
  const stopped = untilSignal();
  // This is logged whatever LOG_LEVEL says, since whoever started the service may be waiting for this line.
  log.child({ docs: url + DOCS_PAGE.prefix }, { level: 'info' }).info(`Listening on ${url}`);
  await stopped;
  await app.close();
}

/** Migrates, then listens. `app.close()` lets running calls finish first. */
export async function serve(appModule: Type, settings: Settings) {
  // A bad catalogue stops the boot before the database is touched.
  loadCatalog(settings.productsFile, settings.env);
  await migrateService(settings.database);

  const adapter = new FastifyAdapter({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 30_000,
    // An account's name can stand in a path, and may be longer than the default allows.
    routerOptions: { maxParamLength: 1000 },
    genReqId: requestIdOf,
    frameworkErrors: sendError,
    // By the time that the server closes, the library has drained and only idle connections are left.
    forceCloseConnections: true,
    return503OnClosing: false,
  });
  parseJsonBodies(adapter.getInstance());
  routeTestKeys(adapter.getInstance());
  const log = createLog(settings.logLevel);
  const app = await NestFactory.create<NestFastifyApplication>(withSettings(appModule, settings), adapter, {
    logger: asNestLogger(log),
    bodyParser: false,
    abortOnError: false,
  });
  observeRequests(adapter.getInstance(), log, settings.operatorToken ? app.get(Metrics).start() : null);
  serveOpenApi(app);
  adapter.getInstance().get('/', (_request, reply) => reply.redirect(DOCS_PAGE.prefix));
  adapter.getInstance().register(staticPage, DOCS_PAGE);
  if (settings.operatorToken) adapter.getInstance().register(staticPage, CONSOLE_PAGE);
  try {
    await app.listen(settings.port, settings.host);
  } catch (cause) {
    await app.close();
    throw new Error(`Cannot listen on HOST and PORT: ${(cause as Error).message}`, { cause });
  }
  return { app, log, url: await app.getUrl() };
}
