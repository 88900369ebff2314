import { describeError } from '../../../shared/mysql/errors.js';
import { withinLimit, type StoredResponse } from '../../codec/record-codec.js';
import type { StepValues } from '../../codec/step-value.js';
import { statusOf } from '../../codec/stored-error.js';
import type { Attempt } from '../../core/attempt.js';
import type { Exchange } from '../exchange.js';
import { encodeResult, type CallResult } from './call-result.js';

/** An attempt whose answer is a value or an error, not bytes on a socket. */
export class CallExchange implements Exchange {
  constructor(
    readonly attempt: Attempt,
    private readonly codec: StepValues,
    private readonly limitBytes: number,
    /** Gives the value to store in place of one that the caller gets. */
    private readonly prepare?: (value: unknown, codec: StepValues) => Promise<unknown>,
  ) {}

  /** The caller may have `result` only if this resolves. It gives the record, if there is one to replay. */
  async finish(result: CallResult): Promise<StoredResponse | undefined> {
    const status = this.statusOf(result);
    const kept = this.prepare ? await this.prepared(result).catch(this.unsaved) : result;
    let stored: StoredResponse | undefined;
    await this.attempt.finish(
      status,
      () => (stored = withinLimit(status, kept && this.encode(status, kept), this.limitBytes)),
    );
    return stored?.omitted ? undefined : stored;
  }

  /** A getter may query, and must see what a transactional handler has written. */
  private async prepared(result: CallResult): Promise<CallResult> {
    const joined = this.attempt.run?.joined;
    const prepareAll = () => Promise.all(result.values.map((value) => this.prepare!(value, this.codec)));
    return { ...result, values: await (joined?.isOpen ? joined.enter(prepareAll) : prepareAll()) };
  }

  protected statusOf({ failure }: CallResult): number {
    const { run } = this.attempt;
    if (!run || run.interrupted || run.state === 'running') return 408;
    return run.state === 'threw' ? statusOf(run.error) : failure ? 500 : 200;
  }

  protected encode(status: number, result: CallResult): StoredResponse | undefined {
    try {
      return encodeResult(this.codec, status, result);
    } catch (error) {
      return this.unsaved(error);
    }
  }

  /** A value that cannot be saved, such as a stream, goes to the first caller only, like one that is too large. */
  private readonly unsaved = (error: unknown): undefined => {
    const { context, policy } = this.attempt;
    context.log.error(`The result of ${policy.handler} cannot be saved for a retry: ${describeError(error)}`);
  };
}
