import { GrpcMessage } from './grpc.js';
import { KafkaMessage } from './kafka.js';
import { Message } from './message.js';
import { NatsMessage } from './nats.js';
import { RabbitmqMessage } from './rabbitmq.js';

/** A transport is known by its context's methods, so that a custom one which follows it is served too. */
export function readMessage(data: unknown, context: unknown, hasEventHandler: boolean): Message<unknown> {
  const has = (...methods: string[]) => methods.every((method) => method in Object(context));
  const args = [data, context as never, hasEventHandler] as const;
  if (has('getChannelRef', 'getMessage')) return new RabbitmqMessage(...args);
  if (has('getHeartbeat', 'getConsumer')) return new KafkaMessage(...args);
  if (has('getHeaders')) return new NatsMessage(...args);
  return has('getMap') ? new GrpcMessage(...args) : new Message(...args);
}
