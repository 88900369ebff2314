import { HttpException } from '@nestjs/common';
import { errorBody, errorHeaders } from '../../codec/error-response.js';
import { IdempotencyError } from '../../errors.js';
import { Refusal } from '../../refusal.js';
import { HeldResponse } from './held-response.patch.js';
import { rawResponseOf, type PlatformResponse } from './platform.js';
import { toOutgoing } from './representation.js';
import { headersOfExchange } from './stored-headers.js';

/**
 * Our errors become exceptions that the app's filters know. Others pass. An interceptor or a filter may
 * reshape the body of a refusal, but the caller always gets its status and headers.
 */
export function toHttpError(error: unknown, response: PlatformResponse, hasNoAttempt: boolean): unknown {
  const raw = rawResponseOf(response);
  if (error instanceof Refusal && hasNoAttempt && !raw.headersSent) {
    // The call has no key, so nothing else holds its response.
    const answer = toOutgoing(error.response, headersOfExchange(response.getHeaders()));
    const held = new HeldResponse(raw, 0, () => held.replace(answer));
    return new HttpException(error.body, error.status, { cause: error });
  }
  if (!(error instanceof IdempotencyError)) return error;
  const headers = errorHeaders(error);
  if (hasNoAttempt && !raw.headersSent) {
    const held = new HeldResponse(raw, 0, (sent) =>
      held.release(error.status, { ...sent.headers, ...headers }),
    );
  } else if (!raw.headersSent) {
    for (const [name, value] of Object.entries(headers)) raw.setHeader(name, value);
  }
  return new HttpException(errorBody(error), error.status, { cause: error });
}
