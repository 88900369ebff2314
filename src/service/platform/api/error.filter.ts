import { Catch, HttpException, Logger, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { IdempotencyError } from '../../../index.js';
import { DatabaseUnavailableError, describeError } from '../../../shared/mysql/errors.js';
import { ApiError, MAX_BODY_BYTES, unexpectedError } from './api-error.js';
import { REQUEST_ID_HEADER } from './request-id.js';

const logger = new Logger('Api');

@Catch()
export class ErrorFilter implements ExceptionFilter {
  catch(error: unknown, host: ArgumentsHost): void {
    sendError(error, host.getArgByIndex(0), host.getArgByIndex(1));
  }
}

/** Gives every error a code, and keeps what it might quote out of the logs. */
export function sendError(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const exception = toException(error) ?? unexpected(error, request);
  if (exception instanceof ApiError) reply.headers(exception.headers);
  void reply
    .status(exception.getStatus())
    .header(REQUEST_ID_HEADER, request.id)
    .type('application/json; charset=utf-8')
    .send(exception.getResponse());
}

function toException(error: unknown): HttpException | undefined {
  // `IdempotencyService.run` refuses with these, and knows nothing of HTTP.
  if (error instanceof IdempotencyError) return new ApiError(error.code, error.message, error);
  if (error instanceof ApiError) return error;
  if (error instanceof HttpException && error.cause instanceof IdempotencyError) return error;
  if (error instanceof DatabaseUnavailableError) {
    return new ApiError(
      'idempotency_store_unavailable',
      'The database is unavailable, and nothing was done.',
    );
  }
  const status =
    error instanceof HttpException ? error.getStatus() : (error as { statusCode?: number })?.statusCode;
  switch (status) {
    case 400:
    case 412:
      return new ApiError('invalid_request', (error as Error).message);
    case 404:
    case 414:
      return new ApiError('not_found', 'There is no such route.');
    case 413:
      return new ApiError('request_too_large', `The body is larger than ${MAX_BODY_BYTES} bytes.`);
    case 415:
      return new ApiError(
        'unsupported_media_type',
        'Send the body as JSON, with "Content-Type: application/json".',
      );
    default:
      return undefined;
  }
}

function unexpected(error: unknown, request: FastifyRequest): ApiError {
  // The messages of these errors may quote the request's values.
  const quotesValues = error instanceof SyntaxError || error instanceof TypeError;
  logger.error({
    message: `A request failed: ${quotesValues ? error.name : describeError(error)}`,
    request_id: request.id,
    stack: String((error as Error)?.stack).match(/(?<=^ {4})at .*$/gm),
  });
  return unexpectedError();
}
