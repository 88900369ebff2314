// One request opens a transaction on its own query runner while another, which is protected, is waiting.
import 'reflect-metadata';
import { Controller, HttpException, Module, Post, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { IdempotencyModule, IdempotencyService, Idempotent } from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';
import { gate } from '../wait.js';

const [waiting, begun, written, committed] = [gate(), gate(), gate(), gate()];

async function waitForOther() {
  waiting.open();
  await begun.opened;
  return true;
}

async function transact(runner) {
  await runner.startTransaction();
  begun.open();
  await written.opened;
  await runner.query(`INSERT INTO orders VALUES ('own')`);
  await runner.commitTransaction();
  await runner.release();
  committed.open();
}

@Controller()
class Own {
  constructor(private readonly dataSource: DataSource) {}

  @Post('own')
  async own() {
    const runner = this.dataSource.createQueryRunner();
    await runner.connect();
    await waiting.opened;
    await transact(runner);
  }
}

@Controller()
class Transactional {
  constructor(private readonly dataSource: DataSource) {}

  @Post('protected')
  @UseGuards({ canActivate: waitForOther })
  @Idempotent({ transactional: true })
  async decline() {
    await this.dataSource.query(`INSERT INTO orders VALUES ('declined')`).finally(written.open);
    await committed.opened;
    throw new HttpException('Declined', 402);
  }
}

@Controller()
class Plain {
  constructor(private readonly idempotency: IdempotencyService) {}

  @Post('protected')
  @Idempotent()
  async job() {
    await waitForOther();
    await this.idempotency
      .run({ scope: 'jobs', key: 1, transactional: true }, ({ tx }) =>
        tx.query(`INSERT INTO orders VALUES ('job')`),
      )
      .finally(written.open);
    await committed.opened;
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot(connectionOptions(process.env.DATABASE_URL!)),
    IdempotencyModule.forRoot({ scope: () => 'acme', strictTransactions: false }),
  ],
  controllers: [Own, process.env.MODE === 'plain' ? Plain : Transactional],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
// It begins in the context of the socket, and answers while its transaction is open.
app.use('/background', (_request, response) => {
  void transact(app.get(DataSource).createQueryRunner());
  response.end();
});
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
