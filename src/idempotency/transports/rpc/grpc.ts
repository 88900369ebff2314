import type { Metadata, MetadataValue } from '@grpc/grpc-js';
import type { IdempotencyError } from '../../errors.js';
import type { CallResult } from '../call/call-result.js';
import { keyHeaderIn, Message } from './message.js';

/** What grpc-js reads of an error. */
interface Status {
  code?: unknown;
  message?: unknown;
  details?: unknown;
  metadata?: Partial<Metadata>;
}

/** The equivalents that `google.rpc.Code` gives, in the order of the codes. */
const HTTP_STATUSES = {
  OK: 500, // An error is never a success.
  CANCELLED: 499,
  UNKNOWN: 500,
  INVALID_ARGUMENT: 400,
  DEADLINE_EXCEEDED: 504,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  PERMISSION_DENIED: 403,
  RESOURCE_EXHAUSTED: 429,
  FAILED_PRECONDITION: 400,
  ABORTED: 409,
  OUT_OF_RANGE: 400,
  UNIMPLEMENTED: 501,
  INTERNAL: 500,
  UNAVAILABLE: 503,
  DATA_LOSS: 500,
  UNAUTHENTICATED: 401,
};

const CODES = Object.keys(HTTP_STATUSES) as (keyof typeof HTTP_STATUSES)[];

/** The statuses that map back to the first code that has them above. For any other, that code would claim too much. */
const EXACT_STATUSES = [400, 401, 403, 404, 429, 503];

function codeOf(status: number): number {
  if (EXACT_STATUSES.includes(status)) return Object.values(HTTP_STATUSES).indexOf(status);
  return CODES.indexOf(status < 500 ? 'FAILED_PRECONDITION' : 'INTERNAL');
}

/** Nest gives a gRPC handler the request's metadata as its context. */
export class GrpcMessage extends Message<Metadata> {
  override statusOf(error: unknown): number {
    // Only an RpcException or a GrpcException counts. The code on a gRPC client's error is another server's.
    const { getError } = Object(error) as { getError?: () => unknown };
    const { statusCode, code, status } = Object(getError?.call(error)) as Record<string, unknown>;
    const stated = code ?? status;
    const name = statusCode === undefined && typeof stated === 'number' && CODES[stated];
    return name ? HTTP_STATUSES[name] : super.statusOf(error);
  }

  override toStored({ values, failure }: CallResult): CallResult {
    if (!failure || Object(failure.error) !== failure.error) return { values, failure };
    const { code, message = 'Unknown Error', details, metadata } = failure.error as Status;
    return { values, failure: { error: { code, message, details, metadata: metadata?.toJSON?.() } } };
  }

  /** grpc-js throws an uncatchable exception if an error is not an object, or its metadata is not a `Metadata`. */
  override fromStored({ values, failure }: CallResult, status: number): CallResult {
    if (!failure) return { values };
    const stored = (
      Object(failure.error) === failure.error ? failure.error : { message: failure.error }
    ) as Status;
    const { message = 'Unknown Error', details, metadata } = stored;
    // An operator's answer and a failed commit are stored in HTTP's terms, with a code in words.
    const isOurs = typeof stored.code === 'string' && 'statusCode' in stored;
    const code = isOurs ? codeOf(status) : stored.code;
    const entries = isOurs ? { 'idempotency-error': stored.code } : (metadata ?? {});
    return { values, failure: { error: { code, message, details, metadata: this.metadataOf(entries) } } };
  }

  override refusal({ code, status, message, retryAfterS }: IdempotencyError): object {
    return {
      code: code === 'request_in_progress' ? CODES.indexOf('ABORTED') : codeOf(status),
      message,
      metadata: this.metadataOf({
        'idempotency-error': code,
        ...(retryAfterS && { 'retry-after': String(retryAfterS) }),
      }),
    };
  }

  /** With the loader's `defaults`, a field that was not sent has its type's zero value. */
  protected override isUnset(field: unknown): boolean {
    return super.isUnset(field) || field === 0 || (field as { isZero?(): boolean }).isZero?.() === true;
  }

  protected override keyHeader(): unknown {
    return keyHeaderIn(this.context.getMap());
  }

  /** Takes the `Metadata` class from the request's own metadata, so that grpc-js need not be loaded. */
  private metadataOf(entries: object): Metadata {
    const metadata = Reflect.construct(this.context.constructor, []) as Metadata;
    for (const [name, values] of Object.entries(entries))
      for (const value of [values].flat() as MetadataValue[]) metadata.add(name, value);
    return metadata;
  }
}
