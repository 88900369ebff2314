import type { ExecutionContext } from '@nestjs/common';
import { optionalKey } from '../../codec/record-key.js';
import { EXCHANGE, slotsOf } from '../handler-arguments.js';
import { REPLAY } from '../replay.js';
import type { Transport } from '../transport.js';
import { toHttpError } from './http-error.js';
import { HttpExchange, replayOn } from './http-exchange.js';
import { readKeyHeader } from './key-header.js';
import {
  isClosed,
  isMultipart,
  rawResponseOf,
  type PlatformRequest,
  type PlatformResponse,
} from './platform.js';
import { fingerprintRequest } from './request-payload.js';
import { filesOf } from './uploads.js';

const requestOf = (context: ExecutionContext) => context.getArgByIndex<PlatformRequest>(0);
const responseOf = (context: ExecutionContext) => context.getArgByIndex<PlatformResponse>(1);

export const httpTransport: Transport = {
  request: requestOf,

  key: (context, chosen) => (chosen ? optionalKey(chosen.key) : readKeyHeader(requestOf(context))),

  fingerprint: (context, chosen) => fingerprintRequest(requestOf(context), chosen),

  isAnswered: (context) => rawResponseOf(responseOf(context)).headersSent,

  callerLeft: (context) => isClosed(rawResponseOf(responseOf(context))),

  open: (context, attempt, settings) =>
    new HttpExchange(attempt, requestOf(context), responseOf(context), settings),

  replay(context, stored, settings, subscriber) {
    replayOn(requestOf(context), responseOf(context), settings, stored);
    subscriber.error(REPLAY);
  },

  toError: (context, error) => toHttpError(error, responseOf(context), !slotsOf(context)[EXCHANGE]),

  discard(context, events) {
    const request = requestOf(context);
    const files = isMultipart(request) ? filesOf(request).filter(({ path }) => path) : [];
    if (files.length > 0) events.publish('unusedUpload', { files });
  },
};
