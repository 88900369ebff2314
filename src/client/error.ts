export type OnceoverErrorFields = Omit<OnceoverError, 'name' | 'message' | 'stack' | 'reason'>;

/** A call that ended without a successful answer. */
export class OnceoverError extends Error {
  override readonly name = 'OnceoverError';
  /** The server's code, else `http_error`, `network_error`, `timeout`, `aborted` or `invalid_response`. */
  readonly code: string;
  /** The message, without its warning about an uncertain outcome. */
  readonly reason: string;
  /** The key that every attempt carried. Reads have none. */
  readonly key: string | undefined;
  /** The work may have been done, and charged. Only a call with the same key is safe. */
  readonly uncertain: boolean;
  /** The client stopped for its deadline or signal. The same call, with the same key, may yet succeed. */
  readonly retryable: boolean;
  readonly attempts: number;
  /** The last attempt's status and body, if it was answered. */
  readonly status?: number;
  readonly body?: unknown;
  /** How long the server asked the caller to wait. */
  readonly retryAfterMs?: number;

  constructor(reason: string, fields: OnceoverErrorFields) {
    super(
      fields.uncertain ? `${reason} (the outcome is uncertain: resend only with this error's key)` : reason,
      fields.cause === undefined ? {} : { cause: fields.cause },
    );
    this.reason = reason;
    this.code = fields.code;
    this.key = fields.key;
    this.uncertain = fields.uncertain;
    this.retryable = fields.retryable;
    this.attempts = fields.attempts;
    this.status = fields.status;
    this.body = fields.body;
    this.retryAfterMs = fields.retryAfterMs;
  }
}
