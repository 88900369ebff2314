import type { Attempt } from '../core/attempt.js';

/** An attempt as one transport carries it. The transport finishes the attempt when the answer is ready. */
export interface Exchange {
  readonly attempt: Attempt;
  /** Pipes have passed, and the handler is about to get these arguments. */
  handlerStarts?(args: readonly unknown[]): void;
  /** Turns what the handler returned into what Nest is given. */
  adopt?(result: unknown): unknown;
  handlerEnded?(how: 'returned' | 'threw'): void;
}
