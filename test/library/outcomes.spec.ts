import {
  Body,
  ClassSerializerInterceptor,
  Controller,
  HttpException,
  Post,
  RequestTimeoutException,
  UseInterceptors,
  type CallHandler,
} from '@nestjs/common';
import { Exclude } from 'class-transformer';
import { concatMap, raceWith, retry, Subject, throwError } from 'rxjs';
import type { EntityManager } from 'typeorm';
import { CurrentExecution, IdempotencyError, Idempotent, type Execution } from '../../src/index.js';
import { newKey, Order, PLATFORMS, useApps, useProbe } from '../support/library-app.js';

const probe = useProbe();
let script: (execution: Execution, body: { item: string }) => unknown;

const timeIsUp = new Subject<void>();
const timeLimit = {
  intercept: (_context: unknown, next: CallHandler) =>
    next
      .handle()
      .pipe(raceWith(timeIsUp.pipe(concatMap(() => throwError(() => new RequestTimeoutException()))))),
};
const retryOnce = { intercept: (_context: unknown, next: CallHandler) => next.handle().pipe(retry(1)) };

class Card {
  last4 = '4242';
  @Exclude() number = 'top-secret';
}

@Controller()
@UseInterceptors(ClassSerializerInterceptor)
class Scripted {
  @Post('once')
  @Idempotent()
  async once(@CurrentExecution() execution: Execution, @Body() body: { item: string }) {
    await probe.pass();
    return script(execution, body);
  }

  @Post('resumable')
  @Idempotent({ resumable: true })
  resumable(@CurrentExecution() execution: Execution, @Body() body: { item: string }) {
    return this.once(execution, body);
  }

  @Post('releasing')
  @Idempotent({ releaseOn: [429, 503] })
  releasing(@CurrentExecution() execution: Execution, @Body() body: { item: string }) {
    return this.once(execution, body);
  }

  @Post('limited/once')
  @UseInterceptors(timeLimit)
  @Idempotent()
  limited() {
    return probe.pass();
  }

  @Post('limited/resumable')
  @Idempotent({ resumable: true })
  @UseInterceptors(timeLimit)
  limitedResumable() {
    return probe.pass();
  }

  @Post('retried')
  @UseInterceptors(retryOnce)
  @Idempotent()
  retried(@CurrentExecution() execution: Execution, @Body() body: { item: string }) {
    return this.once(execution, body);
  }
}

const fail = (status: number): never => {
  throw new HttpException(`failed with ${status}`, status);
};
const insert = (item: string) => (manager: EntityManager) => manager.insert(Order, { item });

describe.each(PLATFORMS)('outcomes on %s', (platform) => {
  const apps = useApps({ platform, controllers: [Scripted] });

  /** Tells what became of a key from what another payload and then the same one get. */
  async function fateOf(path: string, ending: typeof script): Promise<string> {
    const key = newKey();
    script = ending;
    const first = await apps.a.send(path, { key, body: { n: 1 } });
    script = ({ attempt }) => ({ attempt });
    const other = await apps.b.send(path, { key, body: { n: 2 } });
    if (other.json.attempt === 1) return 'free';
    expect(other.json.code).toBe('idempotency_conflict');
    const same = await apps.b.send(path, { key, body: { n: 1 } });
    if (same.json.attempt === 2) return 'resumed';
    expect([same.status, same.json]).toEqual([first.status, { ...first.json, replayed: true }]);
    expect(probe.runs).toBe(1);
    return 'stored';
  }

  const step = (execution: Execution) => execution.step('pay', () => 1);
  const brokenStep = (execution: Execution) => execution.step('pay', () => fail(502)).catch(() => undefined);

  describe.each<[string, string, string, typeof script]>([
    ['success', 'stored', 'stored', () => ({ ok: true })],
    ['400 from the handler', 'stored', 'stored', () => fail(400)],
    ['402', 'stored', 'stored', () => fail(402)],
    ['429', 'stored', 'free', () => fail(429)],
    ['503', 'stored', 'free', () => fail(503)],
    ['408', 'stored', 'resumed', () => fail(408)],
    ['502', 'stored', 'resumed', () => fail(502)],
    ['an unexpected error', 'stored', 'resumed', () => Promise.reject(new Error('after paying'))],
    [
      'a refusal from a nested run',
      'stored',
      'resumed',
      () => Promise.reject(new IdempotencyError('idempotency_store_unavailable')),
    ],
    ['release, then success', 'free', 'free', (execution) => (execution.release(), {})],
    ['release, then 500', 'free', 'free', (execution) => (execution.release(), fail(500))],
    [
      '503 after a step began',
      'stored',
      'resumed',
      (execution) => brokenStep(execution).then(() => fail(503)),
    ],
    [
      'release after a step failed',
      'free',
      'free',
      (execution) => brokenStep(execution).then(() => (execution.release(), {})),
    ],
    [
      'release after a saved step',
      'stored',
      'resumed',
      (execution) => step(execution).then(() => (execution.release(), {})),
    ],
  ])('%s', (_name, once, resumable, ending) => {
    it(`leaves a plain key ${once}`, async () => expect(await fateOf('/once', ending)).toBe(once));
    it(`leaves a resumable key ${resumable}`, async () =>
      expect(await fateOf('/resumable', ending)).toBe(resumable));
  });

  it.each([
    [429, 'free'],
    [503, 'free'],
    [502, 'stored'],
  ])('with releaseOn, a %i leaves a plain key %s', async (status, fate) => {
    expect(await fateOf('/releasing', () => fail(status))).toBe(fate);
  });

  it('frees a key only on its first attempt', async () => {
    const key = newKey();
    for (const ending of [() => fail(500), () => fail(503), (execution: Execution) => execution.release()]) {
      script = ending;
      await apps.a.send('/resumable', { key });
    }
    expect((await apps.b.send('/resumable', { key, body: { n: 2 } })).json.code).toBe('idempotency_conflict');
    expect(probe.runs).toBe(3);
  });

  it('takes a timeout, while the handler goes on, as a 408', async () => {
    probe.close();
    const requests = ['/limited/once', '/limited/resumable'].map(
      (path) => [path, { key: newKey() }] as const,
    );
    const statuses = () =>
      Promise.all(requests.map(async (request) => (await apps.a.send(...request)).status));
    const timedOut = statuses();
    await probe.entered(2);
    timeIsUp.next();
    expect(await timedOut).toEqual([408, 408]);
    probe.open();
    expect([await statuses(), probe.runs]).toEqual([[408, 201], 3]);
  });

  it('gives a later attempt the same id and the values that the first one saw', async () => {
    const item = newKey();
    const value = {
      at: new Date(5),
      big: 2n ** 70n,
      bytes: Buffer.from('é'),
      map: new Map([[1, new Set(['a'])]]),
      none: null,
    };
    const seen: { id: string; paid: unknown; order: Order }[] = [];
    let payments = 0;
    script = async (execution) => {
      const paid = await execution.step('pay', () => (payments++, value));
      const card = await execution.step('card', () => new Card());
      const order = await execution.transaction('save', (manager) =>
        manager.save(manager.create(Order, { item, secret: 'top-secret' })),
      );
      seen.push({ id: execution.id, paid, order });
      return execution.attempt === 1 ? fail(500) : { order, card };
    };
    const [first, second] = await apps.twice('/resumable');
    expect([first.status, payments, await apps.countOrders(item)]).toEqual([500, 1, 1]);
    expect(second.json).toEqual({
      replayed: false,
      order: { id: expect.any(Number), item },
      card: { last4: '4242' },
    });
    expect(seen[1]).toEqual(seen[0]);
    expect(seen[1]).toEqual({ id: expect.any(String), paid: value, order: expect.any(Order) });
  });

  it('rolls back a transaction whose function throws', async () => {
    const item = newKey();
    script = (execution) =>
      execution.transaction('save', (manager) => insert(item)(manager).then(() => fail(500)));
    await apps.twice('/resumable');
    expect([probe.runs, await apps.countOrders(item)]).toEqual([2, 0]);
  });

  it('makes onCommit writes once with a response, and not for a handler that throws', async () => {
    const [kept, dropped] = [newKey(), newKey()];
    script = (execution, { item }) => (execution.onCommit(insert(item)), item === kept ? {} : fail(402));
    for (const item of [kept, dropped]) await apps.twice('/once', { body: { item } });
    expect([await apps.countOrders(kept), await apps.countOrders(dropped)]).toEqual([1, 0]);
  });

  it('batches onCommit items, and fails only the request whose write throws', async () => {
    const [good, bad] = [newKey(), newKey()];
    const sizes: number[] = [];
    const write = async (manager: EntityManager, items: string[]) => {
      sizes.push(items.length);
      await manager.insert(
        Order,
        items.map((item) => ({ item })),
      );
      if (items.includes(bad)) throw new Error('refused');
    };
    script = (execution, { item }) => execution.onCommit(write, item);
    probe.close();
    const items = [good, good, bad, good, good, good];
    const sent = items.map((item) => apps.a.send('/once', { key: newKey(), body: { item } }));
    await probe.entered(items.length);
    probe.open();
    expect((await Promise.all(sent)).map(({ status }) => status)).toEqual([201, 201, 500, 201, 201, 201]);
    expect([await apps.countOrders(good), await apps.countOrders(bad)]).toEqual([5, 0]);
    expect(Math.max(...sizes)).toBeGreaterThan(1);
  });

  it('under a retrying interceptor, commits only the last run and does not free a key that may have acted', async () => {
    const item = newKey();
    script = (execution) => (execution.onCommit(insert(item)), probe.runs === 1 ? fail(500) : {});
    await apps.twice('/retried');
    expect([probe.runs, await apps.countOrders(item)]).toEqual([2, 1]);

    script = () => fail(probe.runs === 3 ? 500 : 503);
    const [, second] = await apps.twice('/retried');
    expect([second.status, second.json.replayed, probe.runs]).toEqual([503, true, 4]);
  });
});
