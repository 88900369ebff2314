import { Transport } from '@nestjs/microservices';
import { Partitioners } from 'kafkajs';

/** A queue whose rejected messages go to `NAME.dead`. */
export function rabbitmqOptions(port: number, queue: string, more: object = {}) {
  const queueOptions = { durable: true, deadLetterExchange: '', deadLetterRoutingKey: `${queue}.dead` };
  return {
    transport: Transport.RMQ as const,
    options: { urls: [`amqp://127.0.0.1:${port}`], queue, queueOptions, persistent: true, ...more },
  };
}

/** The mock cluster takes a session's timeout to rebalance a group, so that is short. */
export function kafkaOptions(port: number, groupId: string, more: object = {}) {
  return {
    transport: Transport.KAFKA as const,
    options: {
      client: { brokers: [`127.0.0.1:${port}`], logLevel: 0 },
      consumer: { groupId, sessionTimeout: 5000, heartbeatInterval: 500, maxWaitTimeInMs: 50 },
      producer: { createPartitioner: Partitioners.DefaultPartitioner },
      subscribe: { fromBeginning: true },
      ...more,
    },
  };
}
