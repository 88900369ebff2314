import type { Channel } from 'amqplib';
import { atMost } from '../../../shared/mysql/deadline.js';
import { overriding } from './overriding.js';
import { settlingThrough, type RmqContext, type Settlement } from './rabbitmq-channel.patch.js';
import type { CallResult } from '../call/call-result.js';
import { Message } from './message.js';
import type { Disposition } from './disposition.js';
import { deliveryOf, type Vote } from './rabbitmq-delivery.js';

/** A broker that is short of memory does not answer, and must not hold up a shutdown. */
const CANCEL_WAIT_MS = 2000;

/** The function that cancels each channel's consumer. If the broker cancels one, Nest starts another. */
const cancellers = new WeakMap<object, { consumerTag: string; cancel: () => Promise<unknown> }>();

function cancellerOf(channel: Channel, consumerTag: string) {
  if (cancellers.get(channel)?.consumerTag !== consumerTag) {
    let cancelled: Promise<unknown> | undefined;
    const send = async () => atMost(CANCEL_WAIT_MS, channel.cancel(consumerTag));
    // Cancelling fails only on a closed channel, which receives no more messages anyway.
    cancellers.set(channel, { consumerTag, cancel: () => (cancelled ??= send().catch(() => undefined)) });
  }
  return cancellers.get(channel)!.cancel;
}

export class RabbitmqMessage extends Message<RmqContext> {
  private readonly delivery = deliveryOf(this.context.getMessage());
  override readonly isEvent = this.hasEventHandler || !this.context.getMessage().properties.replyTo;
  override readonly isRedeliverable = this.delivery !== undefined;
  private isRunning = false;
  /** The app's own `ack`, `nack` or `reject` of this message. `byHandler` is false for a guard, interceptor or filter. */
  private said?: { settlement: Settlement; byHandler: boolean };
  private settled = false;

  override get stopIntake() {
    return cancellerOf(this.context.getChannelRef(), this.context.getMessage().fields.consumerTag);
  }

  override get isDeclined(): boolean {
    return this.said?.byHandler === true && this.said.settlement !== 'ack';
  }

  /** Each handler has its own view of the channel, so that one's `nack` is not taken for another's. */
  override open(): RmqContext {
    const { context, delivery } = this;
    if (!delivery) return context;
    delivery.handlerEnters();
    const methods = settlingThrough((message, settlement, allUpTo) => {
      const isOwn = message.fields.deliveryTag === context.getMessage().fields.deliveryTag && !this.settled;
      if (isOwn && !this.isDeclined) this.said = { settlement, byHandler: this.isRunning };
      if (!isOwn) delivery.guard.hear(message, settlement, allUpTo);
      else if (allUpTo) delivery.guard.hearBefore(message.fields.deliveryTag, settlement);
    });
    const channel = overriding(context.getChannelRef(), methods);
    return overriding(context, { getChannelRef: () => channel });
  }

  override handlerStarts(): void {
    this.isRunning = true;
    // An interceptor that retries may start the handler again.
    this.said = undefined;
  }

  override handlerEnded(): void {
    this.isRunning = false;
  }

  override asksForRetry(): boolean {
    return this.isDeclined && this.said?.settlement === 'requeue';
  }

  override settle(disposition: Disposition): CallResult {
    this.settled = true;
    this.delivery?.handlerLeaves(this.vote(disposition), disposition.result.failure !== undefined);
    return disposition.result;
  }

  private vote({ kind, overrulesApp, refusal }: Disposition): Vote {
    const { said, isEvent } = this;
    // An acknowledgement from inside a handler that then failed was meant for work that did not commit.
    const isPremature = isEvent && kind !== 'handled' && said?.settlement === 'ack' && said.byHandler;
    if (said && !overrulesApp && !isPremature) return said.settlement;
    if (kind !== 'retryable') return kind === 'handled' ? 'ack' : 'reject';
    // A caller that has been told of a failure, or that nothing ran, decides for itself whether to resend.
    if (!overrulesApp) return isEvent ? 'retry' : 'reject';
    return isEvent || refusal?.status !== 503 ? 'requeue' : 'reject';
  }
}
