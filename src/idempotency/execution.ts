import type { EntityManager } from 'typeorm';

/** One run of protected work, across all of its attempts. `Tx` is the handle that the `transaction` option gives. */
export interface Execution<Tx = EntityManager> {
  /** The same on every attempt. Send it downstream as the idempotency key. */
  readonly id: string;
  /** 1, 2, ... */
  readonly attempt: number;
  /** The account that the key belongs to. */
  readonly scope: string;
  /** The caller's idempotency key, as the bytes that it sent. */
  readonly key: Buffer;
  /** The handle of a transactional handler's transaction. Any other handler has none, and gets an error. */
  readonly tx: Tx;

  /**
   * Runs `fn` and saves its result. A later attempt gets the saved result without running `fn`. A crash
   * between the call and the save repeats `fn`.
   */
  step<T>(name: string, fn: () => T | Promise<T>): Promise<T>;

  /** Like `step`, but all that `fn` writes commits together with its saved result: exactly once. */
  transaction<T>(name: string, fn: (tx: Tx) => T | Promise<T>): Promise<T>;

  /**
   * Adds writes that commit together with the stored response, or not at all. They are dropped if the
   * handler throws. `write` is called at most once, in the async context of this call.
   */
  onCommit(write: (tx: Tx) => unknown): void;
  /**
   * Concurrent requests that pass the same function share one call of it, which gets copies of all their
   * items. It runs in no request's context, and may be rolled back and called again.
   */
  onCommit<Item>(write: (tx: Tx, items: Item[]) => unknown, item: Item): void;

  /** Says that nothing was done, so that the key may be used again. */
  release(): void;
}
