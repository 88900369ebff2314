import { Metadata } from '@grpc/grpc-js';
import { headers as natsHeaders } from '@nats-io/transport-node';
import { MqttRecord, NatsRecord, RmqRecord, Transport } from '@nestjs/microservices';
import { kafkaOptions, rabbitmqOptions } from '../support/brokers/options.js';
import * as servers from '../support/brokers/servers.js';
import { grpcOptions, tcpOptions } from './services.js';

export interface TransportUnderTest {
  name: string;
  start?: () => Promise<servers.Server>;
  options: (port: number) => object | Promise<object>;
  /** The arguments that send `data` with a header, where the transport has headers. */
  withHeader?: (data: object, name: string, value: string) => unknown[];
}

export const TRANSPORTS: TransportUnderTest[] = [
  { name: 'TCP', options: tcpOptions },
  {
    name: 'gRPC',
    options: grpcOptions,
    withHeader(data, name, value) {
      const metadata = new Metadata();
      metadata.set(name, value);
      return [data, metadata];
    },
  },
  {
    name: 'RabbitMQ',
    start: servers.startRabbitmq,
    options: (port) => rabbitmqOptions(port, 'contract'),
    withHeader: (data, name, value) => [new RmqRecord(data, { headers: { [name]: value } })],
  },
  {
    name: 'NATS',
    start: servers.startNats,
    options: (port) => ({ transport: Transport.NATS, options: { servers: [`nats://127.0.0.1:${port}`] } }),
    withHeader(data, name, value) {
      const headers = natsHeaders();
      headers.set(name, value);
      return [new NatsRecord(data, headers)];
    },
  },
  {
    name: 'MQTT',
    start: servers.startMosquitto,
    options: (port) => ({
      transport: Transport.MQTT,
      options: { url: `mqtt://127.0.0.1:${port}`, protocolVersion: 5 },
    }),
    withHeader: (data, name, value) => [
      new MqttRecord(data, { properties: { userProperties: { [name]: value } } }),
    ],
  },
  {
    name: 'Redis',
    start: servers.startRedis,
    options: (port) => ({ transport: Transport.REDIS, options: { host: '127.0.0.1', port } }),
  },
  {
    name: 'Kafka',
    start: servers.startKafka,
    options: (port) => kafkaOptions(port, 'contract'),
    withHeader: (value, name, key) => [{ value, headers: { [name]: key } }],
  },
];
