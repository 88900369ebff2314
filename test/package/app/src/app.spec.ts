import { Test } from '@nestjs/testing';
import { IdempotencyModule } from 'onceover';
import { IdempotentClient } from 'onceover/client';
import { IdempotencyEngine, PassThroughEngine } from 'onceover/testing';
import { AppModule, RefundsController } from './app.module.js';

it('refunds once for one key', async () => {
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const app = module.createNestApplication();
  await app.listen(0, '127.0.0.1');
  try {
    const client = new IdempotentClient({ url: await app.getUrl() });
    const refund = () => client.request('POST', '/refunds', { json: { amount: 7 }, key: 'from-jest' });
    expect((await refund()).replayed).toBe(false);
    expect((await refund()).replayed).toBe(true);
    expect(app.get(RefundsController).runs).toBe(1);
  } finally {
    await app.close();
  }
}, 60_000);

it('runs every call, without a database, with onceover/testing', async () => {
  const module = await Test.createTestingModule({
    imports: [IdempotencyModule.forRoot({ scope: () => 'shop' })],
    controllers: [RefundsController],
  })
    .overrideProvider(IdempotencyEngine)
    .useValue(new PassThroughEngine())
    .compile();
  const app = module.createNestApplication();
  await app.listen(0, '127.0.0.1');
  try {
    const client = new IdempotentClient({ url: await app.getUrl() });
    const refund = () => client.request('POST', '/refunds', { json: { amount: 7 }, key: 'from-jest' });
    expect((await refund()).body).toMatchObject({ run: 1 });
    expect((await refund()).body).toMatchObject({ run: 2 });
  } finally {
    await app.close();
  }
}, 60_000);
