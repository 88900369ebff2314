import type { ServerResponse } from 'node:http';
import { Injectable, type CallHandler, type ExecutionContext, type NestInterceptor } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { map, type Observable } from 'rxjs';
import { AdminSecret } from './admin-secret.js';

const WRAPPED_KEY = /(?<="api_key":)"(wrapped:[\w-]+)"/;

/**
 * For a route whose response has a new `api_key`. The library stores a response as it reaches the raw response,
 * so the key is wrapped before that point and unwrapped after it, the first time and in every replay.
 */
@Injectable()
export class NewKeyInterceptor implements NestInterceptor {
  constructor(private readonly secret: AdminSecret) {}

  intercept(context: ExecutionContext, next: CallHandler<{ api_key: string }>): Observable<unknown> {
    const { raw } = context.getArgByIndex<FastifyReply>(1);
    const end = raw.end.bind(raw) as (...args: unknown[]) => ServerResponse;
    raw.end = (body?: unknown, ...rest: unknown[]) =>
      end(Buffer.isBuffer(body) ? this.unwrapIn(body) : body, ...rest);
    return next.handle().pipe(map((body) => ({ ...body, api_key: this.secret.wrap(body.api_key) })));
  }

  /** The length stays the same, since the headers have been sent. */
  private unwrapIn(body: Buffer): Buffer {
    const text = body
      .toString()
      .replace(WRAPPED_KEY, (quoted, wrapped: string) =>
        JSON.stringify(this.secret.unwrap(wrapped) ?? null).padEnd(quoted.length),
      );
    return Buffer.from(text);
  }
}
