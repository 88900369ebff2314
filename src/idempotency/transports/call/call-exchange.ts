import type { Attempt } from '../../core/attempt.js';
import { tooLarge, type StoredResponse } from '../../codec/record-codec.js';
import type { StepValues } from '../../codec/step-value.js';
import type { Exchange } from '../exchange.js';
import { encodeOutcome, statusOf, type Outcome } from './outcome.js';

/** An attempt whose answer is a value or an error, not bytes on a socket. */
export class CallExchange implements Exchange {
  private starts = 0;
  private ending?: { threw: boolean; error: unknown };
  private interrupted = false;

  constructor(
    readonly attempt: Attempt,
    private readonly codec: StepValues,
    private readonly limitBytes: number,
  ) {}

  handlerStarts(): void {
    this.attempt.start();
    this.starts++;
    this.ending = undefined;
  }

  adopt(result: unknown): unknown {
    return result;
  }

  handlerEnded(how: 'returned' | 'threw', error?: unknown): void {
    this.ending = { threw: how === 'threw', error };
  }

  interrupt(): void {
    this.interrupted = true;
  }

  /** The caller may have `outcome` only if this resolves. It gives the record, if there is one to replay. */
  async finish(outcome: Outcome): Promise<StoredResponse | undefined> {
    const { attempt } = this;
    const handler = this.interrupted ? undefined : this.ending;
    const status = !handler ? 408 : handler.threw ? statusOf(handler.error) : outcome.failure ? 500 : 200;
    const ending = attempt.end({
      status,
      fromHandler: handler?.threw === true && this.starts === 1,
      succeeded: status === 200 && !handler?.threw,
    });
    if (ending === 'free' || ending === 'suspend') {
      const error = await attempt.letGo(ending);
      if (error) throw error;
      return undefined;
    }

    const response = this.encode(status, outcome);
    await attempt.store(ending, response ?? tooLarge(status));
    return response;
  }

  private encode(status: number, outcome: Outcome): StoredResponse | undefined {
    try {
      const response = encodeOutcome(this.codec, status, outcome);
      return response.body.length <= this.limitBytes ? response : undefined;
    } catch {
      // It is circular, which is to say endless.
      return undefined;
    }
  }
}
