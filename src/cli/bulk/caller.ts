import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseMoney, type Micros } from '../../service/billing/money.js';
import {
  OnceoverError,
  type OnceoverClient,
  type Verification,
  type VerificationRequest,
} from '../../client/index.js';
import { unanswered, type Outcome } from './row-result.js';
import type { Pacer } from './pacer.js';

/** How long calls under way may take to finish once the job stops. Their keys make it safe to leave them. */
const GRACE_MS = 5_000;

const HOLD_POLL_MS = 500;
const HOLD_POLLS = 60;

/** Sends the job's calls, and decides which failures belong to one row and which stop the job. */
export class Caller {
  /** Why no further call starts. */
  stopped: string | undefined;
  spent: Micros = 0n;
  private answers = 0;
  private readonly abandon = new AbortController();

  constructor(
    private readonly client: OnceoverClient,
    private readonly pacer: Pacer,
  ) {
    setMaxListeners(0, this.abandon.signal);
  }

  stop(reason: string): void {
    if (this.stopped !== undefined) return;
    this.stopped = reason;
    this.pacer.releaseAll();
    setTimeout(() => this.abandon.abort(), GRACE_MS).unref();
  }

  /** The service's answer, or the outcome of a row that has none. */
  async call(request: VerificationRequest, key: string, cost: Micros): Promise<Verification | Outcome> {
    if (this.stopped === undefined) await this.pacer.take();
    if (this.stopped !== undefined) return unanswered('pending', 'The job stopped before this row.');
    const answersBefore = this.answers;
    try {
      const verification = await this.send(request, key, cost);
      this.answers++;
      if (verification.replayed) this.pacer.giveBack();
      else this.spent += parseMoney(verification.charged);
      return verification;
    } catch (error) {
      if (!(error instanceof OnceoverError)) throw error;
      return this.failed(error, this.answers > answersBefore);
    }
  }

  private async send(request: VerificationRequest, key: string, cost: Micros): Promise<Verification> {
    const { signal } = this.abandon;
    for (let polls = 0; ; polls++) {
      try {
        return await this.client.verify(request, { key, signal });
      } catch (error) {
        if (!(error instanceof OnceoverError && error.status === 402) || polls === HOLD_POLLS) throw error;
        // Money that other calls hold comes back if they end with no verdict, or were cut off by a crash.
        const { available, held } = await this.client.balance({ signal });
        if (parseMoney(available) + parseMoney(held) < cost || this.stopped !== undefined) throw error;
        await sleep(HOLD_POLL_MS);
      }
    }
  }

  private failed(error: OnceoverError, othersAnswered: boolean): Outcome {
    const status = error.status ?? 0;
    // A 410 is a key whose identifier an operator has erased. No later run would get more.
    if (error.code === 'invalid_request' || status === 410 || status === 413)
      return unanswered('rejected', error.message);

    const isolated = error.retryable ? othersAnswered : status === 409 || status >= 500;
    if (status === 402) this.stop('The account ran out of funds.');
    else if (!isolated) this.stop(`The service did not take the call (${error.code}): ${error.reason}`);
    return unanswered('pending', `${error.code}: ${error.reason}`);
  }
}
