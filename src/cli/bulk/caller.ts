import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  OnceoverError,
  type OnceoverClient,
  type Verification,
  type VerificationRequest,
} from '../../client/index.js';
import { formatMoney, parseMoney, type Micros } from '../../service/billing/money.js';
import type { Pacer } from './pacer.js';
import { unanswered, type RowResult } from './row-result.js';
import type { Spending } from './spending.js';

export interface CallAnswer {
  verification: Verification;
  /** It took more than one attempt. */
  resent: boolean;
}

interface Call {
  request: VerificationRequest;
  key: string;
  /** At the prices that the user approved. The service refuses the call if it can cost more. */
  cost: Micros;
  attempts: number;
  /** An attempt may have been charged. */
  uncertain: boolean;
}

/** How long open calls are retried once the job stops. After that, only calls that may have been charged are. */
const GRACE_MS = 5_000;

const POLL_MS = 500;
const HOLD_POLLS = 60;
/** A call that is told to wait longer than this is left for the next run. */
const MAX_RETRY_AFTER_MS = 60_000;

/** Sends the job's calls, and decides which failures belong to one row and which stop the job. */
export class Caller {
  /** Why no further call starts. */
  stopped: string | undefined;
  /** Whether the service can be expected to answer the calls that were under way at the stop. */
  private drain = false;
  private answers = 0;
  private readonly grace = new AbortController();

  constructor(
    private readonly client: OnceoverClient,
    private readonly pacer: Pacer,
    private readonly spending: Spending,
  ) {
    setMaxListeners(0, this.grace.signal);
  }

  stop(reason: string, { drain = false } = {}): void {
    if (this.stopped !== undefined) return;
    this.stopped = reason;
    this.drain = drain;
    this.pacer.releaseAll();
    setTimeout(() => this.grace.abort(), GRACE_MS).unref();
  }

  /** The service's answer, or the result of a row that has none. */
  async call(request: VerificationRequest, key: string, cost: Micros): Promise<CallAnswer | RowResult> {
    if (this.stopped === undefined) await this.pacer.take();
    if (this.stopped !== undefined) return unanswered('pending', 'The job stopped before this row.');
    const answersBefore = this.answers;
    const call = { request, key, cost, attempts: 0, uncertain: false };
    try {
      const verification = await this.sendUntilFinal(call);
      const resent = call.attempts > 1;
      this.answers++;
      if (verification.replayed) this.pacer.giveBack();
      this.spending.add(verification, resent);
      return { verification, resent };
    } catch (error) {
      if (!(error instanceof OnceoverError)) throw error;
      if (call.uncertain) this.spending.addUnconfirmed(cost);
      return this.failed(error, this.answers > answersBefore);
    }
  }

  /** Whether the key has a stored answer. A call that may cost nothing is either replayed or refused. */
  async hasAnswer(json: VerificationRequest, key: string): Promise<boolean> {
    if (this.stopped === undefined) await this.pacer.take();
    if (this.stopped !== undefined) return false;
    try {
      await this.client.verify(json, { key, maxCharge: '0', signal: this.grace.signal });
      this.pacer.giveBack();
      return true;
    } catch (error) {
      if (!(error instanceof OnceoverError)) throw error;
      if (error.status === 410) return true;
      // Going on without knowing could pay for the row a second time.
      if (error.status !== 402 && error.code !== 'invalid_request') this.stop(refusal(error));
      return false;
    }
  }

  /** The client gives up after a minute. This resends the call for as long as the service makes progress. */
  private async sendUntilFinal(call: Call): Promise<Verification> {
    for (let holdPolls = 0; ;) {
      const answersBefore = this.answers;
      const draining = this.grace.signal.aborted;
      try {
        return await this.send(call, draining ? undefined : this.grace.signal);
      } catch (error) {
        if (!(error instanceof OnceoverError)) throw error;
        call.attempts += error.attempts;
        // A charged attempt would have been replayed, so a 402 proves that there was none.
        call.uncertain = error.status !== 402 && (call.uncertain || error.uncertain);
        const again =
          error.code === 'insufficient_funds'
            ? holdPolls++ < HOLD_POLLS && (await this.fundsMayReturn(call.cost))
            : this.isWorthResending(error, call, this.answers > answersBefore);
        if (!again) throw error;
        await sleep(error.retryAfterMs ?? POLL_MS);
      }
    }
  }

  private async send(call: Call, signal: AbortSignal | undefined): Promise<Verification> {
    const { key, request: json, cost } = call;
    // `verify` does not say how many attempts a call took, which decides whether a replay was this run's purchase.
    const options = { json, key, signal, headers: { 'max-charge': formatMoney(cost) } };
    const reply = await this.client.request<Verification | undefined>('POST', '/v1/verifications', options);
    const { status, body, attempts } = reply;
    if (!Array.isArray(body?.results)) {
      const fields = { code: 'invalid_response', key, uncertain: true, retryable: false, attempts, status };
      throw new OnceoverError(`The server answered ${status}, but not as Onceover does`, fields);
    }
    call.attempts += attempts;
    return body;
  }

  private isWorthResending(error: OnceoverError, call: Call, othersAnswered: boolean): boolean {
    if (!error.retryable || (error.retryAfterMs ?? 0) > MAX_RETRY_AFTER_MS) return false;
    const running = error.code === 'request_in_progress';
    if (this.stopped !== undefined)
      return this.drain && call.uncertain && (running || error.code === 'aborted');
    // A vendor with few slots refuses some calls for as long as it is busy with the others.
    return running || othersAnswered;
  }

  /** Money that other calls hold comes back if they end with no verdict, or were cut off by a crash. */
  private async fundsMayReturn(cost: Micros): Promise<boolean> {
    const { available, held } = await this.client.balance({ signal: this.grace.signal });
    return parseMoney(available) + parseMoney(held) >= cost && this.stopped === undefined;
  }

  private failed(error: OnceoverError, othersAnswered: boolean): RowResult {
    const status = error.status ?? 0;
    // A 410 means that an operator has erased the identifier, so a later run would get no answer either.
    if (error.code === 'invalid_request' || status === 410 || status === 413)
      return unanswered('rejected', error.reason);

    const isolated = error.retryable ? othersAnswered : status === 409 || status >= 500;
    if (error.code === 'price_above_limit')
      this.stop(`A price has risen since the job was approved. ${error.reason}`, { drain: true });
    else if (status === 402) this.stop('The account ran out of funds.', { drain: true });
    else if (!isolated) this.stop(refusal(error));
    return unanswered('pending', `${error.code}: ${error.reason}`);
  }
}

function refusal({ code, reason }: OnceoverError): string {
  return `The service did not take the call (${code}): ${reason}`;
}
