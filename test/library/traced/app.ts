import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import {
  CurrentExecution,
  Deferred,
  IdempotencyModule,
  IdempotencyService,
  Idempotent,
  Recoverable,
  type Execution,
} from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';
import { exporter } from './spans.js';

@Injectable()
class Later {
  constructor(private readonly dataSource: DataSource) {}

  @Deferred('later.deferred') async mail() {
    await this.dataSource.query('INSERT INTO orders VALUES (3)');
  }

  @Recoverable('later.recovered') async place(execution: Execution) {
    if (execution.attempt === 1) throw new Error('a passing error');
    await this.dataSource.query('INSERT INTO orders VALUES (4)');
  }
}

@Controller()
class Shop {
  constructor(
    private readonly dataSource: DataSource,
    private readonly idempotency: IdempotencyService,
    private readonly later: Later,
  ) {}

  @Post('plain') @Idempotent() async plain(@Body() body) {
    await sleep(body.ms ?? 0);
    await this.dataSource.query('INSERT INTO orders VALUES (1)');
  }

  @Post('transactional') @Idempotent({ transactional: true, required: false }) async transactional() {
    await this.dataSource.query('INSERT INTO orders VALUES (2)');
  }

  @Post('job') job() {
    return this.idempotency.run({ scope: 'cron', key: 'job' }, () => 1);
  }

  @Post('deferred') @Idempotent({ transactional: true }) deferred() {
    return this.later.mail();
  }

  @Post('recovered') @Idempotent({ resumable: true }) recovered(@CurrentExecution() execution: Execution) {
    return this.later.place(execution);
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot(connectionOptions(process.env.DATABASE_URL!)),
    IdempotencyModule.forRoot({ scope: () => 'secret-account' }),
  ],
  controllers: [Shop],
  providers: [Later],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error'] });
app.use('/spans', (_request, response) => {
  const spans = exporter.getFinishedSpans();
  exporter.reset();
  response.json(
    spans.map((span) => ({
      ...span.spanContext(),
      name: span.name,
      attributes: span.attributes,
      links: span.links,
    })),
  );
});
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
