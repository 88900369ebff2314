import type { IdempotencyError } from '../../errors.js';
import type { CallResult } from '../call/call-result.js';
import { keyHeaderIn, Message } from './message.js';

/** The `Metadata` of grpc-js, which Nest gives a handler as its context. */
export interface Metadata {
  getMap(): object;
  add(name: string, value: unknown): void;
  toJSON(): object;
}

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

const CODE_OF_STATUS: Record<number, (typeof CODES)[number]> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  503: 'UNAVAILABLE',
};

function codeOf(status: number): number {
  return CODES.indexOf(CODE_OF_STATUS[status] ?? (status < 500 ? 'FAILED_PRECONDITION' : 'INTERNAL'));
}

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

  /** grpc-js throws, where nothing can catch it, on an error that is no object or whose metadata is plain. */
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

  /** The class is that of the request's metadata, so grpc-js need not be imported. */
  private metadataOf(entries: object): Metadata {
    const metadata = Reflect.construct(this.context.constructor, []) as Metadata;
    for (const [name, values] of Object.entries(entries))
      for (const value of [values].flat()) metadata.add(name, value);
    return metadata;
  }
}
