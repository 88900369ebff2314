import type { ExecutionContext } from '@nestjs/common';
import { fingerprint } from '../../codec/fingerprint.js';
import { optionalKey } from '../../codec/record-key.js';
import { exchangeOf } from '../exchange.js';
import { REPLAY } from '../replay.js';
import type { Transport } from '../transport.js';
import { toHttpError } from './http-error.js';
import { HttpExchange, replayOn } from './http-exchange.js';
import { readKeyHeader } from './key-header.js';
import { holdsLargeNumber, withExactNumbers } from './large-numbers.js';
import {
  isClosed,
  isMultipart,
  rawResponseOf,
  type PlatformRequest,
  type PlatformResponse,
} from './platform.js';
import { payloadOf } from './request-payload.js';
import { refuseUnreadBody } from './unread-body.js';
import { filesOf, uploadOf } from './uploads.js';

const requestOf = (context: ExecutionContext) => context.getArgByIndex<PlatformRequest>(0);
const responseOf = (context: ExecutionContext) => context.getArgByIndex<PlatformResponse>(1);

function fingerprintOf(request: PlatformRequest, chosen: unknown): Buffer | Promise<Buffer> {
  if (chosen !== undefined) return fingerprint(payloadOf(request, chosen));
  if (isMultipart(request))
    return uploadOf(request).then((upload) => fingerprint(payloadOf(request, upload)));
  const parsed = fingerprint(payloadOf(request, request.body));
  return holdsLargeNumber(request.body) ? fingerprint([parsed, withExactNumbers(request)]) : parsed;
}

export const httpTransport: Transport = {
  request: requestOf,

  key: (context, chosen) => (chosen ? optionalKey(chosen.key) : readKeyHeader(requestOf(context))),

  fingerprint(context, chosen) {
    const request = requestOf(context);
    // A selector that gives just the body may be looking at one that nobody has parsed.
    const usesBody = chosen === undefined || chosen === request.body;
    const checking = usesBody ? refuseUnreadBody(request) : undefined;
    return checking ? checking.then(() => fingerprintOf(request, chosen)) : fingerprintOf(request, chosen);
  },

  isAnswered: (context) => rawResponseOf(responseOf(context)).headersSent,

  callerLeft: (context) => isClosed(rawResponseOf(responseOf(context))),

  open: (context, attempt, settings) =>
    new HttpExchange(attempt, requestOf(context), responseOf(context), settings),

  replay(context, stored, settings, subscriber) {
    replayOn(requestOf(context), responseOf(context), settings, stored);
    subscriber.error(REPLAY);
  },

  toError: (context, error) => toHttpError(error, responseOf(context), !exchangeOf(context)),

  discard(context, events) {
    const request = requestOf(context);
    const files = isMultipart(request) ? filesOf(request).filter(({ path }) => path) : [];
    if (files.length > 0) events.publish('unusedUpload', { files });
  },
};
