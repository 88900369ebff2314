import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import type { AuthenticatedRequest } from '../../accounts/api-key.guard.js';
import type { API_ERRORS } from '../api/api-error.js';
import type { FailedRequest } from '../api/error.filter.js';
import { REQUEST_ID_HEADER } from '../api/request-id.js';
import type { Metrics } from './metrics.js';

/** A refusal by the commit passes no exception filter. */
const COMMIT_REFUSALS: Record<number, keyof typeof API_ERRORS> = {
  402: 'insufficient_funds',
  429: 'realtime_rate_limited',
};

/**
 * Gives every response its request id, counts it and logs it. A line names the route and never the URL,
 * a header or the body. A success is in the ledger already, so its line is for the debug level.
 */
export function observeRequests(server: FastifyInstance, log: Logger, metrics: Metrics | null): void {
  server.decorateRequest('accountId', undefined);
  server.decorateRequest('errorCode', undefined);
  server.addHook('onRequest', (request, reply, done) => {
    reply.header(REQUEST_ID_HEADER, request.id);
    done();
  });
  server.addHook('onResponse', (request, reply, done) => {
    const { id, method, accountId, errorCode: thrownCode } = request as AuthenticatedRequest & FailedRequest;
    const { statusCode: status, elapsedTime } = reply;
    const errorCode = thrownCode ?? COMMIT_REFUSALS[status];
    const route = request.routeOptions.url ?? 'unknown';
    metrics?.countResponse(route, status, errorCode, elapsedTime);
    const level = status < 400 ? 'debug' : status < 500 ? 'info' : 'warn';
    if (log.isLevelEnabled(level)) {
      const duration_ms = Math.round(elapsedTime);
      log[level](
        { request_id: id, method, route, status, code: errorCode, account: accountId, duration_ms },
        'Answered',
      );
    }
    done();
  });
}
