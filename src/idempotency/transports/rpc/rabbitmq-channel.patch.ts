import type { Channel, ConsumeMessage, Message as AmqpMessage } from 'amqplib';

/** What a consumer can tell RabbitMQ of a message. A rejected one goes to the dead-letter exchange. */
export type Settlement = 'ack' | 'reject' | 'requeue';

/** The methods of amqplib's channel that settle one message. */
type Settling = Pick<Channel, 'ack' | 'nack' | 'reject'>;

export interface RmqContext {
  getMessage(): ConsumeMessage;
  getChannelRef(): Channel;
}

type Listener = (settlement: Settlement) => void;

const refusal = (requeue = true): Settlement => (requeue ? 'requeue' : 'reject');

/** From RabbitMQ 4.3, `reject` counts towards a queue's delivery limit and `nack` does not, so the app's choice is kept. */
const rejected = new WeakSet<AmqpMessage>();

/** Returns `ack`, `nack` and `reject` methods like amqplib's, which all call `settle`. */
export function settlingThrough(
  settle: (message: AmqpMessage, settlement: Settlement, allUpTo?: boolean) => void,
): Settling {
  return {
    ack: (message, allUpTo) => settle(message, 'ack', allUpTo),
    nack: (message, allUpTo, requeue) => settle(message, refusal(requeue), allUpTo),
    reject(message, requeue) {
      rejected.add(message);
      settle(message, refusal(requeue));
    },
  };
}

const guards = new WeakMap<Settling, ChannelGuard>();

/**
 * Intercepts an app's `ack`, `nack` and `reject`, and passes each to the listener of its delivery. A delivery
 * is settled with the broker only once, because RabbitMQ closes a channel that settles a message twice.
 */
export class ChannelGuard {
  /** By delivery tag. */
  private readonly unsettled = new Map<number, Listener>();
  private readonly watched = new WeakSet<AmqpMessage>();
  private readonly broker: Settling;

  static of(channel: Settling): ChannelGuard {
    let guard = guards.get(channel);
    if (!guard) guards.set(channel, (guard = new ChannelGuard(channel)));
    return guard;
  }

  private constructor(channel: Settling) {
    this.broker = {
      ack: channel.ack.bind(channel),
      nack: channel.nack.bind(channel),
      reject: channel.reject.bind(channel),
    };
    Object.assign(channel, settlingThrough(this.hear), {
      ackAll: () => this.hearBefore(Infinity, 'ack'),
      nackAll: (requeue?: boolean) => this.hearBefore(Infinity, refusal(requeue)),
    });
  }

  watch(message: AmqpMessage, listener: Listener): void {
    this.watched.add(message);
    this.unsettled.set(message.fields.deliveryTag, listener);
  }

  /** Settles the message with the broker, unless it has been settled already. */
  settle(message: AmqpMessage, settlement: Settlement): void {
    if (!this.unsettled.delete(message.fields.deliveryTag)) return;
    try {
      this.send(message, settlement);
    } catch {
      // The channel has closed, so the broker delivers the message again.
    }
  }

  readonly hear = (message: AmqpMessage, settlement: Settlement, allUpTo?: boolean): void => {
    const tag = message.fields.deliveryTag;
    const listener = this.unsettled.get(tag);
    // One frame for many messages would also settle those that have not committed.
    if (allUpTo) this.hearBefore(tag, settlement);
    if (listener) listener(settlement);
    else if (!this.watched.has(message)) this.send(message, settlement);
  };

  hearBefore(end: number, settlement: Settlement): void {
    for (const [tag, listener] of this.unsettled) if (tag < end) listener(settlement);
  }

  private send(message: AmqpMessage, settlement: Settlement): void {
    if (settlement === 'ack') this.broker.ack(message);
    else if (rejected.has(message)) this.broker.reject(message, settlement === 'requeue');
    else this.broker.nack(message, false, settlement === 'requeue');
  }
}
