// A transactional sign-up, with and without a deferred call that saves a row. With PAUSED, no such call ever ends.
import 'reflect-metadata';
import { Controller, Get, Module, Post } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { afterCommit, Deferred, IdempotencyModule, Idempotent } from '../../../src/index.js';
import { createApp, listen, typeOrm } from './listen.js';

const { PAUSED } = process.env;
const CREATED = { status: 'created' };

@Controller()
class SignUps {
  private readonly delaysMs: number[] = [];
  private committedAt = 0;

  constructor(private readonly dataSource: DataSource) {}

  @Post('bare') async bare() {
    await this.dataSource.query('SELECT 1');
    return CREATED;
  }

  @Post('silent') @Idempotent({ transactional: true }) async silent() {
    await this.dataSource.query(`INSERT INTO orders (item) VALUES ('user')`);
    return CREATED;
  }

  @Post('greeted') @Idempotent({ transactional: true }) async greeted() {
    await this.greet();
    return this.silent();
  }

  /** For one request at a time. */
  @Post('timed') @Idempotent({ transactional: true }) async timed() {
    afterCommit(() => (this.committedAt = performance.now()));
    await this.time();
    return this.silent();
  }

  @Post('thousand') @Idempotent({ transactional: true }) async thousand() {
    for (let n = 0; n < 1000; n++) await this.send(n);
    return CREATED;
  }

  @Get('delays') delays() {
    return this.delaysMs;
  }

  @Deferred('greet') async greet() {}

  @Deferred('time') async time() {
    this.delaysMs.push(performance.now() - this.committedAt);
  }

  @Deferred('send') async send(n: number) {
    if (PAUSED) await new Promise(() => undefined);
    await this.dataSource.query('INSERT INTO orders (item) VALUES (?)', [`mail ${n}`]);
  }
}

@Module({
  imports: [typeOrm(), IdempotencyModule.forRoot({ scope: () => 1, watch: !PAUSED, handleSignals: false })],
  controllers: [SignUps],
})
class AppModule {}

await listen(await createApp(AppModule));
