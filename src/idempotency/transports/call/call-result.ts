import * as nest from '@nestjs/common';
import { isNativeError } from 'node:util/types';
import { IdempotencyError } from '../../errors.js';
import type { StoredResponse } from '../../codec/record-codec.js';
import type { StepValues } from '../../codec/step-value.js';

/** What the caller of anything but an HTTP route gets: the values given, then perhaps an error. */
export interface CallResult {
  values: unknown[];
  failure?: { error: unknown };
}

interface StoredError {
  name: string;
  message: string;
  stack?: string;
  members: Record<string, unknown>;
  http?: [response: string | Record<string, unknown>, status: number];
}

type Stored = [values: unknown[], kind?: 'error' | 'value', error?: unknown];

const CONTENT_TYPE = 'application/vnd.onceover.outcome+json';

const isError = (value: unknown): value is Error => value instanceof Error || isNativeError(value);

/** The status that a handler's error stands for. One that states none may have come after the work. */
export function statusOf(error: unknown): number {
  if (error instanceof nest.HttpException) return error.getStatus();
  // Only an RpcException or a GraphQL error. The status on an HTTP client's error is somebody else's.
  const { getError, extensions } = Object(error) as { getError?: () => unknown; extensions?: unknown };
  const stated = Object(getError ? getError.call(error) : extensions) as { statusCode?: unknown };
  return typeof stated.statusCode === 'number' && Number.isInteger(stated.statusCode)
    ? stated.statusCode
    : 500;
}

export function encodeResult(
  codec: StepValues,
  status: number,
  { values, failure }: CallResult,
): StoredResponse {
  const stored: Stored = [values];
  if (isError(failure?.error)) stored.push('error', describe(failure.error));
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
      return { values: [], failure: { error: new nest.HttpException(json as string, status) } };
    }
    const [values, kind, error] = codec.decode(json) as Stored;
    return { values, failure: kind && { error: kind === 'error' ? rebuild(error as StoredError) : error } };
  } catch {
    throw new IdempotencyError('idempotency_record_unreadable');
  }
}

function describe(error: Error): StoredError {
  // Nested members stay out: a client library's error holds the request that failed, with its credentials.
  const members = Object.entries(error).filter(
    ([name, value]) => name === 'extensions' || Object(value) !== value,
  );
  return {
    name: error.name,
    message: error.message,
    stack: error.stack,
    members: Object.fromEntries(members),
    http:
      error instanceof nest.HttpException ? [error.getResponse() as string, error.getStatus()] : undefined,
  };
}

function rebuild({ name, message, stack, members, http }: StoredError): Error {
  const error = http ? new nest.HttpException(...http) : new Error(message);
  const builtIn = (Reflect.get(nest, name) as { prototype?: object } | undefined)?.prototype;
  if (http && builtIn instanceof nest.HttpException) Object.setPrototypeOf(error, builtIn);
  Object.defineProperty(error, 'name', { value: name, writable: true, configurable: true });
  return Object.assign(error, members, { message, stack });
}

/** Returns the one value of a function's result, or throws its error. */
export function unwrap({ values, failure }: CallResult): unknown {
  if (failure) throw failure.error;
  return values[0];
}
