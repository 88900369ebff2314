interface Definition {
  status: number;
  message: string;
  /** Seconds to wait before the same request is sent again. */
  retryAfterS?: number;
  /** Sending the same request again cannot help. */
  final?: true;
}

export const IDEMPOTENCY_ERRORS = {
  idempotency_key_required: { status: 400, final: true, message: 'Send an Idempotency-Key header.' },
  idempotency_key_invalid: { status: 400, final: true, message: 'The idempotency key is not valid.' },
  idempotency_scope_invalid: {
    status: 403,
    final: true,
    message: 'The request belongs to no account, so its idempotency key has no scope.',
  },
  idempotency_payload_unsupported: {
    status: 400,
    final: true,
    message: 'The payload cannot be compared with that of a retry.',
  },
  idempotency_conflict: {
    status: 409,
    final: true,
    message: 'This idempotency key was first used with another payload. Other work needs its own key.',
  },
  request_in_progress: {
    status: 409,
    retryAfterS: 1,
    message: 'A request with this idempotency key is still running. Wait, then send it again.',
  },
  idempotency_response_too_large: {
    status: 410,
    final: true,
    message: 'This request has run, but its response was too large to store and cannot be sent again.',
  },
  idempotency_response_erased: {
    status: 410,
    final: true,
    message: 'This idempotency key has been used, and its response has been erased.',
  },
  idempotency_outcome_unknown: {
    status: 500,
    final: true,
    message: 'The first request with this key was cut off and may have acted. An operator must resolve it.',
  },
  idempotency_record_unreadable: {
    status: 500,
    message: 'This request has run before, but its record cannot be read.',
  },
  idempotency_commit_failed: {
    status: 500,
    message: 'The outcome could not be recorded. Send the request again with the same key.',
  },
  idempotency_lease_lost: {
    status: 500,
    message: 'This attempt no longer holds its idempotency key. Send the request again with the same key.',
  },
  idempotency_store_unavailable: {
    status: 503,
    retryAfterS: 1,
    message:
      'The request was not run, because its key cannot be recorded now. Send it again with the same key.',
  },
} as const satisfies Record<string, Definition>;

export type IdempotencyErrorCode = keyof typeof IDEMPOTENCY_ERRORS;

/** Why a call was refused or could not be recorded. Each transport turns it into its own kind of error. */
export class IdempotencyError extends Error {
  override readonly name = 'IdempotencyError';
  readonly status: number;
  readonly retryAfterS: number | undefined;
  /** Sending the same request again cannot help. */
  readonly final: boolean;

  constructor(
    readonly code: IdempotencyErrorCode,
    message: string = IDEMPOTENCY_ERRORS[code].message,
  ) {
    super(message);
    const definition: Definition = IDEMPOTENCY_ERRORS[code];
    this.status = definition.status;
    this.retryAfterS = definition.retryAfterS;
    this.final = definition.final ?? false;
  }
}

/** Wraps the refusal of a nested `run`, so that the caller does not take it for a refusal of its own key. */
export function asHandlerError(error: unknown, handler: string): unknown {
  if (!(error instanceof IdempotencyError) || error.status === 500) return error;
  return new Error(`A call inside ${handler} was refused: ${error.code}`, { cause: error });
}

export function noHandleIn(handler: string): Error {
  return new Error(`${handler} is not transactional, so it has no execution.tx. Use execution.transaction`);
}

export function noStepsIn(handler: string): Error {
  return new Error(`${handler} is transactional, so it has no steps. For steps, make it resumable instead`);
}
