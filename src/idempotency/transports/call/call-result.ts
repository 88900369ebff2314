import { HttpException } from '@nestjs/common';
import type { StoredResponse } from '../../codec/record-codec.js';
import type { StepValues } from '../../codec/step-value.js';
import { fromStoredError, isError, toStoredError, type StoredError } from '../../codec/stored-error.js';
import { IdempotencyError } from '../../errors.js';

/** What the caller of anything but an HTTP route gets: the values given, then perhaps an error. */
export interface CallResult {
  values: unknown[];
  failure?: { error: unknown };
}

type Stored = [values: unknown[], kind?: 'error' | 'value', error?: unknown];

const CONTENT_TYPE = 'application/vnd.onceover.outcome+json';

export function encodeResult(
  codec: StepValues,
  status: number,
  { values, failure }: CallResult,
): StoredResponse {
  const stored: Stored = [values];
  if (isError(failure?.error)) stored.push('error', toStoredError(failure.error));
  else if (failure) stored.push('value', failure.error);
  return {
    status,
    headers: { 'content-type': CONTENT_TYPE },
    body: Buffer.from(JSON.stringify(codec.encode(stored))),
  };
}

export function decodeResult(codec: StepValues, { status, headers, body }: StoredResponse): CallResult {
  try {
    const json: unknown = body.length === 0 ? undefined : JSON.parse(body.toString());
    if (headers['content-type'] !== CONTENT_TYPE) {
      // An operator resolved the key, or its commit failed.
      if (status < 400) return { values: [json] };
      return { values: [], failure: { error: new HttpException(json as string, status) } };
    }
    const [values, kind, error] = codec.decode(json) as Stored;
    return {
      values,
      failure: kind && { error: kind === 'error' ? fromStoredError(error as StoredError) : error },
    };
  } catch {
    throw new IdempotencyError('idempotency_record_unreadable');
  }
}

/** Returns the one value of a function's result, or throws its error. */
export function unwrap({ values, failure }: CallResult): unknown {
  if (failure) throw failure.error;
  return values[0];
}
