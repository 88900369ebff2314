import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { OnceoverError, type OnceoverClient, type Verification } from '../../client/index.js';
import { bodyWith } from '../../client/onceover-client.js';
import { formatMoney, parseMoney, type Micros } from '../../service/billing/money.js';
import type { Pacer } from './pacer.js';
import { unanswered, type RowResult } from './row-result.js';
import type { Spending } from './spending.js';

/** `resent` is true if the call took more than one attempt. */
type CallAnswer = { verification: Verification; resent: boolean };

const PATH = '/v1/verifications';
const PRICE_ROSE = 'A price has risen since the job was approved.';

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

  /**
   * The service's answer, or the result of a row that has none. `cost` is at the prices that the user approved.
   * The client gives up after a minute, so this resends the call for as long as the service makes progress.
   */
  async call(json: object, key: string, cost: Micros): Promise<CallAnswer | RowResult> {
    if (this.stopped === undefined) await this.pacer.take();
    if (this.stopped !== undefined) return unanswered('pending', 'The job stopped before this row.');
    const headers = { 'max-charge': formatMoney(cost) };
    const answersAtStart = this.answers;
    let mayBeCharged = false;
    for (let resent = false, holdPolls = 0; ; resent = true) {
      const answersAtSend = this.answers;
      const signal = this.grace.signal.aborted ? undefined : this.grace.signal;
      try {
        // `verify` does not say how many attempts a call took, which decides whether a replay was this run's purchase.
        const reply = await this.client.request<Verification>('POST', PATH, { json, key, signal, headers });
        return this.answered(bodyWith('results', reply), resent || reply.attempts > 1, cost);
      } catch (error) {
        if (!(error instanceof OnceoverError)) throw error;
        // A charged attempt would have been replayed, so a 402 proves that there was none.
        mayBeCharged = error.status !== 402 && (mayBeCharged || error.uncertain);
        const again =
          error.code === 'insufficient_funds'
            ? holdPolls++ < HOLD_POLLS && (await this.fundsMayReturn(cost))
            : this.isWorthResending(error, mayBeCharged, this.answers > answersAtSend);
        if (!again) {
          if (mayBeCharged) this.spending.addUnconfirmed(cost);
          return this.failed(error, this.answers > answersAtStart);
        }
        await sleep(error.retryAfterMs ?? POLL_MS);
      }
    }
  }

  /**
   * Whether the service has a record of this idempotency key. It sends an empty body, which is never charged: a key in
   * use gets a 409 or a 410, and a new key a 400.
   */
  async isInUse(key: string): Promise<boolean> {
    if (this.stopped !== undefined) return false;
    try {
      bodyWith(
        'results',
        await this.client.request('POST', PATH, { json: {}, key, signal: this.grace.signal }),
      );
    } catch (error) {
      if (!(error instanceof OnceoverError)) throw error;
      if (error.code === 'idempotency_conflict' || error.status === 410) return true;
      // Going on without knowing could pay for the row a second time.
      if (error.code !== 'invalid_request') this.stop(refusal(error));
    }
    return false;
  }

  private answered(verification: Verification, resent: boolean, cost: Micros): CallAnswer {
    this.answers++;
    this.spending.add(verification, resent);
    if (verification.replayed) this.pacer.giveBack();
    // A service of version 0.2 ignores Max-Charge.
    else if (parseMoney(verification.charged) > cost)
      this.stop(`${PRICE_ROSE} A call cost ${verification.charged}.`, { drain: true });
    return { verification, resent };
  }

  private isWorthResending(error: OnceoverError, mayBeCharged: boolean, othersAnswered: boolean): boolean {
    if (!error.retryable || (error.retryAfterMs ?? 0) > MAX_RETRY_AFTER_MS) return false;
    const running = error.code === 'request_in_progress';
    if (this.stopped !== undefined)
      return this.drain && mayBeCharged && (running || error.code === 'aborted');
    // A vendor with a low concurrency limit refuses some calls while it serves others, so resend while others are
    // answered.
    return running || othersAnswered;
  }

  /** Money that other calls hold comes back if they end with no verdict, or were cut off by a crash. */
  private async fundsMayReturn(cost: Micros): Promise<boolean> {
    const balance = await this.client.balance({ signal: this.grace.signal }).catch(() => undefined);
    if (!balance || this.stopped !== undefined) return false;
    return parseMoney(balance.available) + parseMoney(balance.held) >= cost;
  }

  private failed(error: OnceoverError, othersAnswered: boolean): RowResult {
    const status = error.status ?? 0;
    // A 410 means that an operator has erased the identifier, so a later run would get no answer either.
    if (error.code === 'invalid_request' || status === 410 || status === 413)
      return unanswered('rejected', error.reason);

    const isolated = error.retryable ? othersAnswered : status === 409 || status >= 500;
    if (error.code === 'price_above_limit') this.stop(`${PRICE_ROSE} ${error.reason}`, { drain: true });
    else if (status === 402) this.stop('The account ran out of funds.', { drain: true });
    else if (!isolated) this.stop(refusal(error));
    return unanswered('pending', `${error.code}: ${error.reason}`);
  }
}

function refusal({ code, reason }: OnceoverError): string {
  return `The service did not take the call (${code}): ${reason}`;
}
