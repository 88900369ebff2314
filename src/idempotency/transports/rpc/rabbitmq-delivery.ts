import type { Message as AmqpMessage } from 'amqplib';
import { tap } from 'rxjs';
import { ChannelGuard, type RmqContext, type Settlement } from './rabbitmq-channel.patch.js';
import type { Consume } from './server-handlers.patch.js';

/** `retry` requeues, unless the app or Nest's `nackOnInternalError` rejects the message. */
export type Vote = Settlement | 'retry';

const PRECEDENCE: Vote[] = ['requeue', 'retry', 'reject', 'ack'];

/** RabbitMQ delivers a requeued message at once, so a lasting failure would spin without this pause. */
const REQUEUE_PAUSE_MS = 1000;

const deliveries = new WeakMap<AmqpMessage, Delivery>();

/** Undefined if the broker expects no acknowledgement. */
export const deliveryOf = (message: AmqpMessage): Delivery | undefined => deliveries.get(message);

/** A message with a protected handler. It is settled once, when all its handlers have ended. */
export class Delivery {
  /** How each protected handler wants the message settled. `PRECEDENCE` picks one. */
  private readonly votes: Vote[] = [];
  /** What the rest of the app, such as an unprotected handler, has told the channel about this message. */
  private readonly heard = new Set<Vote>();
  /** The protected handlers that have yet to vote. */
  private running = 0;
  /** A protected handler has failed, or has asked for more than an acknowledgement. */
  private hasTrouble = false;
  /** How Nest's stream of all the handlers has ended. */
  private stream?: 'completed' | 'failed';

  constructor(
    readonly guard: ChannelGuard,
    private readonly message: AmqpMessage,
  ) {
    deliveries.set(message, this);
    guard.watch(message, (settlement) => {
      this.heard.add(settlement);
      if (this.hasEnded && this.decision === 'reject') guard.settle(message, 'reject');
    });
  }

  handlerEnters(): void {
    this.running++;
  }

  handlerLeaves(vote: Vote, failed: boolean): void {
    this.hasTrouble ||= failed || vote !== 'ack';
    this.running--;
    this.votes.push(vote);
    this.settleIfEnded();
  }

  streamEnded(how: 'completed' | 'failed'): void {
    this.stream = how;
    this.settleIfEnded();
  }

  /** Early releases of Nest 11 end the stream as soon as one handler fails or gives no value. */
  private get hasEnded(): boolean {
    return this.stream !== undefined && this.running === 0;
  }

  private settleIfEnded(): void {
    if (!this.hasEnded) return;
    // If no protected handler has failed, a failed stream comes from an unprotected handler or a request-scoped
    // provider.
    const unexplained = this.stream === 'failed' && this.heard.size === 0 && !this.hasTrouble;
    if (unexplained && !this.message.properties.replyTo) this.votes.push('retry');
    const settlement = this.decision;
    if (settlement !== 'requeue') return this.guard.settle(this.message, settlement);
    setTimeout(() => this.guard.settle(this.message, settlement), REQUEUE_PAUSE_MS).unref();
  }

  private get decision(): Settlement {
    const vote = PRECEDENCE.find((each) => this.votes.includes(each) || this.heard.has(each)) ?? 'reject';
    if (vote !== 'retry') return vote;
    return this.heard.has('reject') ? 'reject' : 'requeue';
  }
}

export const consumeRabbitmq: Consume<RmqContext> = (context, handlers) => {
  const message = context.getMessage();
  const guard = ChannelGuard.of(context.getChannelRef());
  if (!handlers.isProtected) {
    guard.watch(message, (settlement) => guard.settle(message, settlement));
    return undefined;
  }
  const delivery = new Delivery(guard, message);
  return tap({
    complete: () => delivery.streamEnded('completed'),
    error: () => delivery.streamEnded('failed'),
  });
};
