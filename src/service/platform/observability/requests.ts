import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import type { AuthenticatedRequest } from '../../accounts/api-key.guard.js';
import { ERROR_CODE_HEADER } from '../api/api-error.js';
import { REQUEST_ID_HEADER } from '../api/request-id.js';
import type { Metrics } from './metrics.js';

/**
 * Gives every response its request id, counts it and logs it. A line names the route and never the URL,
 * a header or the body. A success is in the ledger already, so its line is for the debug level.
 */
export function observeRequests(server: FastifyInstance, log: Logger, metrics: Metrics | null): void {
  server.decorateRequest('caller', undefined);
  server.addHook('onRequest', (request, reply, done) => {
    // The library calls `writeHead` past Fastify. Node keeps those headers for `getHeader`, which the hook below uses,
    // only if `setHeader` has been called before.
    reply.raw.setHeader(REQUEST_ID_HEADER, request.id);
    done();
  });
  server.addHook('onResponse', (request, reply, done) => {
    const { id, method, caller } = request as Partial<AuthenticatedRequest>;
    const { statusCode: status, elapsedTime } = reply;
    const errorCode = status < 400 ? undefined : (reply.getHeader(ERROR_CODE_HEADER) as string | undefined);
    // Test calls fail on purpose, so an alert on a live route must not count them.
    const route = (request.routeOptions.url ?? 'unknown') + (caller?.isTest ? ' (test)' : '');
    metrics?.countResponse(route, status, errorCode, elapsedTime);
    const level = status < 400 ? 'debug' : status < 500 ? 'info' : 'warn';
    if (log.isLevelEnabled(level)) {
      const duration_ms = Math.round(elapsedTime);
      log[level](
        { request_id: id, method, route, status, code: errorCode, account: caller?.accountId, duration_ms },
        'Answered',
      );
    }
    done();
  });
}
