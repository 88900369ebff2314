import type { ServerResponse } from 'node:http';
import { Injectable, type CallHandler, type ExecutionContext, type NestInterceptor } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Observable } from 'rxjs';
import { unexpectedError } from '../platform/api/api-error.js';
import type { Scenario } from './scenarios.js';

/** The handler sets `scenario` once it has done its work. A replay runs no handler, so it is never lost. */
export type TestRequest = FastifyRequest & { scenario?: Scenario };

type Method = (...args: unknown[]) => ServerResponse;

/** Loses a response after it has been stored: the library writes to the raw response only once it has committed. */
@Injectable()
export class LostAnswerInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const request = context.getArgByIndex<TestRequest>(0);
    const { raw } = context.getArgByIndex<FastifyReply>(1);
    const [writeHead, end] = [raw.writeHead.bind(raw), raw.end.bind(raw)] as [Method, Method];
    raw.writeHead = (...args: unknown[]) => (request.scenario === 'error' ? raw : writeHead(...args));
    raw.end = (...args: unknown[]) => {
      if (request.scenario === 'dropped') return raw.destroy();
      if (request.scenario !== 'error') return end(...args);
      const error = unexpectedError();
      writeHead(error.getStatus(), { ...error.headers, 'content-type': 'application/json; charset=utf-8' });
      return end(JSON.stringify(error.getResponse()));
    };
    return next.handle();
  }
}
