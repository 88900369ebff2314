import { from, isObservable, mergeMap, of, tap, type Observable } from 'rxjs';
import { ChannelGuard, type AmqpMessage, type Settlement } from '../../internals/rabbitmq-channel.js';
import type { Consume } from '../../internals/rabbitmq-server.js';

/** `retry` requeues, unless the app or Nest's `nackOnInternalError` rejects the message. */
export type Vote = Settlement | 'retry';

const PRECEDENCE: Vote[] = ['requeue', 'retry', 'reject', 'ack'];

/** RabbitMQ delivers a requeued message at once, so a lasting failure would spin without this pause. */
const REQUEUE_PAUSE_MS = 1000;

const deliveries = new WeakMap<AmqpMessage, Delivery>();

/** Nothing, if the broker expects no acknowledgement. */
export const deliveryOf = (message: AmqpMessage): Delivery | undefined => deliveries.get(message);

/** A message with a protected handler. It is settled once, when all its handlers have ended. */
export class Delivery {
  /** One from each protected handler. */
  readonly votes: Vote[] = [];
  /** From the rest of the app. */
  private readonly heard = new Set<Vote>();
  private ended = false;

  constructor(
    readonly guard: ChannelGuard,
    private readonly message: AmqpMessage,
  ) {
    deliveries.set(message, this);
    guard.watch(message, (settlement) => {
      this.heard.add(settlement);
      if (this.ended && this.decision === 'reject') guard.settle(message, 'reject');
    });
  }

  end(failed: boolean): void {
    // The failure is then that of an unprotected handler, or of a request-scoped provider.
    const unexplained = failed && this.heard.size === 0 && !this.votes.some((vote) => vote !== 'ack');
    if (unexplained && !this.message.properties.replyTo) this.votes.push('retry');
    this.ended = true;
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

export const consume: Consume = (context, invoke, isProtected) => {
  const message = context.getMessage();
  const guard = ChannelGuard.of(context.getChannelRef());
  if (!isProtected) {
    guard.watch(message, (settlement) => guard.settle(message, settlement));
    return invoke();
  }
  const delivery = new Delivery(guard, message);
  return from(invoke()).pipe(
    mergeMap((result): Observable<unknown> => (isObservable(result) ? result : of(result))),
    tap({ complete: () => delivery.end(false), error: () => delivery.end(true) }),
  );
};
