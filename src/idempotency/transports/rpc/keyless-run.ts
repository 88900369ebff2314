import type { UnrecordedExecution } from '../../core/unrecorded-execution.js';
import type { Policy } from '../../options.js';
import type { KeylessWatch } from '../transport.js';
import { blamesMessage, type Disposition } from './disposition.js';
import type { Message } from './message.js';

/** A message with no key, at a handler with `required: false`. No record keeps its work from being done twice. */
export class KeylessRun implements KeylessWatch {
  private started = false;
  private end?: 'returned' | { error: unknown };

  constructor(
    private readonly message: Message<unknown>,
    private readonly execution: UnrecordedExecution,
    private readonly policy: Policy,
  ) {}

  /** How the message is to be settled, given that the call ended in an error. */
  get kind(): Disposition['kind'] {
    const { message, end, policy } = this;
    if (end === 'returned') return 'handled';
    if (end) {
      const status = message.statusOf(end.error);
      const isReleased = this.execution.released || (this.started && policy.releaseOn.includes(status));
      if (isReleased || message.asksForRetry(end.error)) return 'retryable';
      if (blamesMessage(status)) return 'failed';
    }
    return (end && !this.started) || message.retriesFailures ? 'retryable' : 'failed';
  }

  handlerStarts(): void {
    this.started = true;
    this.message.handlerStarts();
  }

  complete(): void {
    this.end = 'returned';
    this.message.handlerEnded();
  }

  error(error: unknown): void {
    this.end = { error };
    this.message.handlerEnded();
  }
}
