import { HttpException } from '@nestjs/common';
import { describeError } from '../../../shared/mysql/errors.js';
import { withinLimit, type StoredResponse } from '../../codec/record-codec.js';
import type { StepValues } from '../../codec/step-value.js';
import {
  fromStoredError,
  isError,
  statusOf,
  toStoredError,
  type StoredError,
} from '../../codec/stored-error.js';
import type { Attempt } from '../../core/attempt.js';
import { IdempotencyError } from '../../errors.js';

/** What the caller of anything but an HTTP route gets: the values given, then perhaps an error. */
export interface CallResult {
  values: unknown[];
  failure?: { error: unknown };
}

type Stored = [values: unknown[], kind?: 'error' | 'value', error?: unknown];

const CONTENT_TYPE = 'application/vnd.onceover.outcome+json';

export const failed = (error: unknown): CallResult => ({ values: [], failure: { error } });

/** The status that stands for how an attempt has ended. `result` is what its caller is about to get. */
export function statusOfRun({ run }: Attempt, result: CallResult, statusOfError = statusOf): number {
  if (!run || run.interrupted || run.state === 'running') return 408;
  return run.state === 'threw' ? statusOfError(run.error) : result.failure ? 500 : 200;
}

/**
 * Finishes an attempt with the result that `toSave` gives. The caller may have its answer only if this resolves. It
 * resolves to the record, unless the key was left for a retry.
 */
export async function record(
  attempt: Attempt,
  status: number,
  { maxResponseBytes }: { maxResponseBytes: number },
  codec: StepValues,
  toSave: () => CallResult | Promise<CallResult>,
): Promise<StoredResponse | undefined> {
  let encoded: StoredResponse | undefined;
  try {
    encoded = encodeResult(codec, status, await toSave());
  } catch (error) {
    // A value that cannot be saved, such as a stream, goes to the first caller only, like one that is too large.
    const { context, policy } = attempt;
    context.log.error(`The result of ${policy.handler} cannot be saved for a retry: ${describeError(error)}`);
  }
  const stored = withinLimit(status, encoded, maxResponseBytes);
  const ending = await attempt.finish(status, () => stored);
  return ending === 'free' || ending === 'suspend' ? undefined : stored;
}

function encodeResult(codec: StepValues, status: number, { values, failure }: CallResult): StoredResponse {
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
      return status < 400 ? { values: [json] } : failed(new HttpException(json as string, status));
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
