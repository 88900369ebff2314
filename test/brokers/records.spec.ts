import { connect as connectNats, headers } from '@nats-io/transport-node';
import { Controller } from '@nestjs/common';
import { MessagePattern, MqttRecord, NatsRecord, RmqRecord } from '@nestjs/microservices';
import { connect as connectAmqp } from 'amqplib';
import { connectAsync as connectMqtt } from 'mqtt';
import { Idempotent } from '../../src/index.js';
import { useServer } from '../support/brokers/servers.js';
import { newKey, useProbe } from '../support/library-app.js';
import { answerOf, useServices } from './services.js';
import { TRANSPORTS } from './transports.js';

const probe = useProbe();

// Nest's clients do not show a reply's headers, so `header` asks with the broker's own client.
const RECORDS = {
  RabbitMQ: {
    record: (data) => new RmqRecord(data, { headers: { receipt: 'r-7' } }),
    async header(port: number, request: string) {
      const connection = await connectAmqp(`amqp://127.0.0.1:${port}`);
      const channel = await connection.createChannel();
      const { queue } = await channel.assertQueue('', { exclusive: true });
      channel.sendToQueue('contract', Buffer.from(request), { replyTo: queue, correlationId: '1' });
      return new Promise((resolve) => {
        void channel.consume(queue, (reply) => resolve(reply?.properties.headers?.receipt), { noAck: true });
      }).finally(() => connection.close());
    },
  },
  NATS: {
    record(data) {
      const receipt = headers();
      receipt.set('receipt', 'r-7');
      return new NatsRecord(data, receipt);
    },
    async header(port: number, request: string) {
      const connection = await connectNats({ servers: `127.0.0.1:${port}` });
      const reply = await connection
        .request('pay', request, { timeout: 30_000 })
        .finally(() => connection.close());
      return reply.headers?.get('receipt');
    },
  },
  MQTT: {
    record: (data) => new MqttRecord(data, { properties: { userProperties: { receipt: 'r-7' } } }),
    async header(port: number, request: string) {
      const client = await connectMqtt(`mqtt://127.0.0.1:${port}`, { protocolVersion: 5 });
      await client.subscribeAsync('pay/reply');
      return new Promise((resolve) => {
        client.on('message', (_topic, _reply, packet) => resolve(packet.properties?.userProperties?.receipt));
        client.publish('pay', request);
      }).finally(() => client.endAsync());
    },
  },
};

describe.each(TRANSPORTS.filter(({ name }) => name in RECORDS))('$name', ({ name, start, options }) => {
  const services = useServices();
  const server = useServer(start!);

  it('replays a record as its data and its headers', async () => {
    @Controller()
    class Shop {
      @MessagePattern('pay') @Idempotent() async pay() {
        await probe.pass();
        return RECORDS[name].record({ id: 7 });
      }
    }
    const transport = await options(server.port);
    await services.serve(transport, { controllers: [Shop] });
    const client = services.client(transport);
    const data = { idempotencyKey: newKey() };
    for (let i = 0; i < 2; i++) expect(await answerOf(client.send('pay', data))).toEqual({ id: 7 });
    const request = JSON.stringify({ id: '1', pattern: 'pay', data });
    expect([await RECORDS[name].header(server.port, request), probe.runs]).toEqual(['r-7', 1]);
  });
});
