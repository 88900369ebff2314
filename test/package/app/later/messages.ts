// Joins the app once @nestjs/microservices and class-transformer are installed.
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, Payload, Transport } from '@nestjs/microservices';
import { Exclude } from 'class-transformer';
import { CurrentExecution, IdempotencyModule, Idempotent, type Execution } from 'onceover';
import { firstValueFrom } from 'rxjs';

class Payment {
  @Exclude() card = '4242';
  constructor(readonly run: number) {}
}

@Controller()
class Payments {
  private runs = 0;

  @MessagePattern('pay')
  @Idempotent({ resumable: true })
  pay(@Payload() _data: { amount: number }, @CurrentExecution() execution: Execution) {
    return execution.step('charge', async () => new Payment(++this.runs));
  }
}

@Module({
  imports: [IdempotencyModule.forRoot({ url: process.env.DATABASE_URL, scope: () => 'shop' })],
  controllers: [Payments],
})
class MessagesModule {}

async function main() {
  const tcp = {
    transport: Transport.TCP,
    options: { host: '127.0.0.1', port: Number(process.env.PORT) },
  } as const;
  const app = await NestFactory.createMicroservice(MessagesModule, { ...tcp, logger: ['error', 'warn'] });
  await app.listen();
  const client = ClientProxyFactory.create(tcp);
  const answers = [];
  for (const [idempotencyKey, amount] of [
    ['a', 5],
    ['a', 5],
    ['a', 6],
    ['b', 5],
  ]) {
    const answer = firstValueFrom(client.send('pay', { idempotencyKey, amount }));
    answers.push(
      await answer.then(
        ({ run }) => run,
        ({ code }) => code,
      ),
    );
  }
  console.log(JSON.stringify(answers));
  await client.close();
  await app.close();
}
void main();
