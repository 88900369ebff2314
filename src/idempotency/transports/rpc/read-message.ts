import type { RmqContext } from './rabbitmq-channel.patch.js';
import { GrpcMessage, type Metadata } from './grpc.js';
import { KafkaMessage, type KafkaContext } from './kafka.js';
import { Message } from './message.js';
import { NatsMessage, type NatsContext } from './nats.js';
import { RabbitmqMessage } from './rabbitmq.js';

/** A transport is known by its context's methods, so that a custom one which follows it is served too. */
export function readMessage(data: unknown, context: unknown, hasEventHandler: boolean): Message<unknown> {
  const has = (...methods: string[]) => methods.every((method) => method in Object(context));
  if (has('getChannelRef', 'getMessage'))
    return new RabbitmqMessage(data, context as RmqContext, hasEventHandler);
  if (has('getHeartbeat', 'getConsumer'))
    return new KafkaMessage(data, context as KafkaContext, hasEventHandler);
  if (has('getHeaders')) return new NatsMessage(data, context as NatsContext, hasEventHandler);
  if (has('getMap')) return new GrpcMessage(data, context as Metadata, hasEventHandler);
  return new Message(data, context, hasEventHandler);
}
