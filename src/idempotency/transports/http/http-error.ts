import { HttpException } from '@nestjs/common';
import { IdempotencyError } from '../../errors.js';
import { errorBody, retryHeaders } from '../../codec/error-response.js';
import { rawResponseOf, type PlatformResponse } from './platform.js';

/** Our errors become exceptions that the app's filters know, with their headers set. Others pass. */
export function toHttpError(error: unknown, response: PlatformResponse): unknown {
  if (!(error instanceof IdempotencyError)) return error;
  const raw = rawResponseOf(response);
  if (!raw.headersSent)
    for (const [name, value] of Object.entries(retryHeaders(error))) raw.setHeader(name, value);
  return new HttpException(errorBody(error), error.status, { cause: error });
}
