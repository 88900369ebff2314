import type { StoredResponse } from '../../codec/record-codec.js';
import type { StepValues } from '../../codec/step-value.js';
import type { Attempt } from '../../core/attempt.js';
import { CallExchange } from '../call/call-exchange.js';
import type { CallResult } from '../call/call-result.js';
import type { Message } from './message.js';
import { blamesMessage, type Disposition } from './disposition.js';

/**
 * An attempt at a message. It also follows the transport's own signals, such as a `nack` or a retriable exception.
 */
export class MessageExchange extends CallExchange {
  private status = 500;
  private isStored = false;

  constructor(
    attempt: Attempt,
    codec: StepValues,
    limitBytes: number,
    private readonly message: Message<unknown>,
  ) {
    super(attempt, codec, limitBytes);
  }

  /** How the attempt ended, once `finish` has resolved. */
  get kind(): Disposition['kind'] {
    if (this.status < 400) return 'handled';
    const pipeRefused = !this.attempt.run?.started && blamesMessage(this.status);
    return this.isStored || pipeRefused ? 'failed' : 'retryable';
  }

  handlerStarts(): void {
    this.message.handlerStarts();
  }

  handlerEnded(): void {
    const { run } = this.attempt;
    if (run && this.message.asksForRetry(run.error)) run.release();
    this.message.handlerEnded();
  }

  protected override statusOf(result: CallResult): number {
    const { run } = this.attempt;
    const threw = run?.state === 'threw' && !run.interrupted;
    const status = threw ? this.message.statusOf(run.error) : super.statusOf(result);
    return (this.status = status < 400 && this.message.isDeclined ? 500 : status);
  }

  protected override encode(status: number, result: CallResult): StoredResponse | undefined {
    this.isStored = true;
    return super.encode(status, this.message.toStored(result));
  }
}
