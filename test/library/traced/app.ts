import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { inLinkedSpan, traceLink } from '../../../src/idempotency/tracing.js';
import { IdempotencyModule, IdempotencyService, Idempotent } from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';
import { exporter } from './spans.js';

@Controller()
class Shop {
  constructor(
    private readonly dataSource: DataSource,
    private readonly idempotency: IdempotencyService,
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

  @Post('later') later() {
    return inLinkedSpan('later', traceLink(), () => this.dataSource.query('INSERT INTO orders VALUES (3)'));
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot(connectionOptions(process.env.DATABASE_URL!)),
    IdempotencyModule.forRoot({ scope: () => 'secret-account' }),
  ],
  controllers: [Shop],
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
