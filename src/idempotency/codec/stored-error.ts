import * as nest from '@nestjs/common';
import { isNativeError } from 'node:util/types';

export interface StoredError {
  name: string;
  message: string;
  stack?: string;
  members: Record<string, unknown>;
  http?: [response: string | Record<string, unknown>, status: number];
}

export const isError = (value: unknown): value is Error => value instanceof Error || isNativeError(value);

export function toStoredError(error: Error): StoredError {
  // Members that are objects are left out: a client library's error holds the request that failed, with its
  // credentials.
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

export function fromStoredError({ name, message, stack, members, http }: StoredError): Error {
  const error = http ? new nest.HttpException(...http) : new Error(message);
  const builtIn = (Reflect.get(nest, name) as { prototype?: object } | undefined)?.prototype;
  if (http && builtIn instanceof nest.HttpException) Object.setPrototypeOf(error, builtIn);
  Object.defineProperty(error, 'name', { value: name, writable: true, configurable: true });
  return Object.assign(error, members, { message, stack });
}

/**
 * The HTTP status that a handler's error stands for. An error that states none is a 500, since the handler may
 * have acted.
 */
export function statusOf(error: unknown): number {
  if (error instanceof nest.HttpException) return error.getStatus();
  // Only an RpcException or a GraphQL error counts. The status on an HTTP client's error is another server's.
  const { getError, extensions } = Object(error) as { getError?: () => unknown; extensions?: unknown };
  const stated = Object(getError ? getError.call(error) : extensions) as { statusCode?: unknown };
  return typeof stated.statusCode === 'number' && Number.isInteger(stated.statusCode)
    ? stated.statusCode
    : 500;
}
