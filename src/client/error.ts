export type OnceoverErrorFields = Omit<OnceoverError, 'name' | 'message' | 'stack' | 'reason'>;

/** A call that ended without a successful answer. */
export class OnceoverError extends Error {
  override readonly name = 'OnceoverError';
  /** The server's code, else `http_error`, `network_error`, `timeout`, `aborted` or `invalid_response`. */
  declare readonly code: string;
  /** The message, without its warning about an uncertain outcome. */
  declare readonly reason: string;
  /** The key that every attempt carried. Reads have none. */
  declare readonly key: string | undefined;
  /** The work may have been done, and charged. Only a call with the same key is safe. */
  declare readonly uncertain: boolean;
  /**
   * The client gave up because its deadline came or its signal aborted. The same call, with the same key, may yet
   * succeed.
   */
  declare readonly retryable: boolean;
  declare readonly attempts: number;
  /** The last attempt's status and body, if it was answered. */
  declare readonly status?: number;
  declare readonly body?: unknown;
  /** How long the server asked the caller to wait. */
  declare readonly retryAfterMs?: number;

  constructor(reason: string, { cause, ...fields }: OnceoverErrorFields) {
    super(
      fields.uncertain ? `${reason} (the outcome is uncertain: resend only with this error's key)` : reason,
      cause === undefined ? {} : { cause },
    );
    Object.assign(this, fields, { reason });
  }
}
