import { Logger } from '@nestjs/common';
import type { PendingWork, Work } from '../../core/pending-work.js';
import { IdempotencyError } from '../../errors.js';
import type { RouteSettings } from '../../options.js';
import type { CallResult } from '../call/call-result.js';
import { HeldCall } from '../call/held-call.js';
import type { Transport } from '../transport.js';
import type { LastChance } from './begin-message.js';
import type { KeylessRun } from './keyless-run.js';
import type { MessageExchange } from './message-exchange.js';
import type { Message } from './message.js';
import { blamesMessage, kindOfRefusal, type Disposition } from './disposition.js';

const log = new Logger('Onceover');

/**
 * One message at one handler. The reply and the acknowledgement are held back until the outcome has been recorded.
 */
export class MessageCall extends HeldCall {
  declare exchange?: MessageExchange;
  /** Unset until the guards have answered. */
  settings?: RouteSettings;
  /** What stopped the call before its key was claimed: our refusal, a guard's 4xx, or an error from an option's function. */
  obstacle?: unknown;
  /** An option's function could not read the data. */
  isMalformed = false;
  hasKey = false;
  keyless?: KeylessRun;
  replayedStatus?: number;
  private readonly work: Work = {};
  private pending?: PendingWork;

  constructor(
    transport: Transport,
    readonly message: Message<unknown>,
    /** `Controller.method`. */
    private readonly name: string,
  ) {
    super(transport);
  }

  get lastChance(): LastChance | undefined {
    const { message } = this;
    return message.isEvent && !message.isRedeliverable ? { stopIntake: message.stopIntake } : undefined;
  }

  /** An error that states no 4xx may be an outage, so the message can be retried. */
  guardRefused(error: unknown, settings: RouteSettings | undefined): void {
    this.settings = settings;
    if (blamesMessage(this.message.statusOf(error))) this.obstacle = error;
  }

  /** The guards have passed. An interceptor that retries may bring a refused call here again. */
  enter(settings: RouteSettings, pending: PendingWork): void {
    this.settings = settings;
    this.obstacle = undefined;
    this.isMalformed = false;
    if (!this.lastChance || this.answered) return;
    // Nobody will send it again, so a shutdown also waits for its options' functions and `onDeadLetter`.
    this.pending = pending;
    pending.enter(this.work);
  }

  /**
   * Records `result`, which the app's interceptors and filters have produced, and resolves to the result for
   * Nest's server.
   */
  conclude(result: CallResult): Promise<CallResult> {
    return this.recordAndSettle(result).finally(() => this.pending?.leave(this.work));
  }

  private async recordAndSettle(result: CallResult): Promise<CallResult> {
    const disposition = await this.settle(result).then(
      (settled) => this.dispositionOf(settled),
      (error: unknown) => {
        if (error instanceof IdempotencyError) return this.refused(error);
        log.error(`${this.name} could not be recorded: ${String(error)}`);
        return this.refused(new IdempotencyError('idempotency_commit_failed'));
      },
    );
    const isUnhandled = this.message.isEvent && disposition.kind !== 'handled';
    return this.message.settle(isUnhandled ? await this.report(disposition) : disposition);
  }

  private dispositionOf(result: CallResult): Disposition {
    const { obstacle, replayedStatus, exchange } = this;
    if (obstacle instanceof IdempotencyError) return this.refused(obstacle, result.failure?.error);
    if (replayedStatus)
      return { kind: replayedStatus < 400 ? 'handled' : 'failed', overrulesApp: true, result };
    if (exchange) return { kind: exchange.kind, overrulesApp: false, result };
    // A call that has a key and no attempt is not handled: an interceptor answered while the claim was still
    // pending.
    if (!result.failure && !this.hasKey) return { kind: 'handled', overrulesApp: false, result };
    return { kind: this.keyless?.kind ?? this.kindOfObstacle(), overrulesApp: false, result };
  }

  private kindOfObstacle(): Disposition['kind'] {
    const { obstacle, message } = this;
    // Even an async function that reads the data fails on a message that has none, such as a Kafka tombstone.
    const isEmpty = obstacle !== undefined && message.data === null;
    return this.isMalformed || isEmpty || blamesMessage(message.statusOf(obstacle)) ? 'failed' : 'retryable';
  }

  /** The refusal stands even if an interceptor or a filter has caught it. */
  private refused(refusal: IdempotencyError, shaped?: unknown): Disposition {
    const result = { values: [], failure: { error: this.message.refusal(refusal, shaped) } };
    return { kind: kindOfRefusal(refusal), overrulesApp: true, refusal, result };
  }

  /**
   * An event has no caller to tell of a failure, so this logs it, and calls `onDeadLetter` unless it will be
   * redelivered.
   */
  private async report(disposition: Disposition): Promise<Disposition> {
    const { message, name } = this;
    const { kind, overrulesApp, refusal, result } = disposition;
    // The app has caught its own error, and so has dealt with it.
    if (!overrulesApp && !result.failure) return disposition;

    const reason = refusal?.code ?? 'handler_failed';
    const comesAgain = kind === 'retryable' && message.isRedeliverable;
    const cause = refusal?.message ?? (overrulesApp ? 'Its first delivery failed.' : '');
    if (refusal || !comesAgain)
      log[comesAgain ? 'warn' : 'error'](
        `${name} did not handle an event${message.position}: ${reason}. ${cause}`,
      );
    if (comesAgain) return disposition;
    try {
      const { data, context } = message;
      await this.settings?.onDeadLetter?.({
        handler: name,
        reason,
        error: result.failure?.error,
        data,
        context,
      });
      return disposition;
    } catch (error) {
      log.error(`onDeadLetter failed for an event of ${name}: ${String(error)}`);
      const failure = { error: { status: 'error', message: 'onDeadLetter failed' } };
      return { kind: 'retryable', overrulesApp: true, result: { values: [], failure } };
    }
  }
}
