import { AsyncResource } from 'node:async_hooks';
import { NotFoundException, ServiceUnavailableException } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { IdempotencyService, type Execution, type RunOptions } from '../../src/index.js';
import { newKey, Order, useApps, useProbe } from '../support/library-app.js';

const probe = useProbe();

describe('IdempotencyService.run', () => {
  const apps = useApps({});
  const run = (
    options: Partial<RunOptions>,
    fn: (execution: Execution) => unknown = () => probe.pass(),
    on = apps.a,
  ) => on.app.get(IdempotencyService).run({ scope: 'jobs', ...options } as RunOptions, fn);
  const twice = async (fn: (execution: Execution) => unknown, options: Partial<RunOptions> = {}) => {
    const job = { key: newKey(), ...options };
    const counted = (execution: Execution) => probe.pass().then(() => fn(execution));
    return [
      await run(job, counted).catch((error) => error),
      await run(job, counted, apps.b).catch((error) => error),
    ];
  };

  it("cannot be transactional inside the app's own transaction, even in an app that has no routes", async () => {
    const job = { key: newKey(), transactional: true };
    const nested = apps.a.app.get(DataSource).transaction(() => run(job));
    await expect(nested).rejects.toThrow('cannot be transactional inside a transaction');
    expect([await run(job), probe.runs]).toEqual([1, 1]);
  });

  it('cannot be transactional inside a transaction that the app began on a query runner', async () => {
    const job = { key: newKey(), transactional: true };
    const runner = apps.a.app.get(DataSource).createQueryRunner();
    await runner.startTransaction();
    try {
      await expect(run(job)).rejects.toThrow('cannot be transactional inside a transaction');
    } finally {
      await runner.rollbackTransaction();
      await runner.release();
    }
    expect([await run(job), probe.runs]).toEqual([1, 1]);
  });

  it('is not inside a transaction that other code has begun on a runner which this code once used', async () => {
    const runner = apps.a.app.get(DataSource).createQueryRunner();
    const beginElsewhere = AsyncResource.bind(async () => {
      await runner.connect();
      await runner.startTransaction();
    });
    await runner.startTransaction();
    await runner.commitTransaction();
    await beginElsewhere();
    try {
      expect(await run({ key: newKey(), transactional: true })).toBe(1);
    } finally {
      await runner.rollbackTransaction();
      await runner.release();
    }
  });

  it('gives both callers the same value, and commits its writes once', async () => {
    const item = newKey();
    const value = { at: new Date(1), order: Object.assign(new Order(), { item }) };
    const results = await twice(
      (execution) => (execution.onCommit((manager) => manager.insert(Order, { item })), value),
    );
    expect(results).toEqual([value, value]);
    expect([results[1].order instanceof Order, probe.runs, await apps.countOrders(item)]).toEqual([
      true,
      1,
      1,
    ]);
  });

  it('keeps keys apart that a collation would merge', async () => {
    for (const key of ['k', 'k ', 'K', 'k']) await run({ key });
    await run({ key: 'k', scope: 'jobs ' });
    expect(probe.runs).toBe(4);
  });

  it('refuses another payload, a missing key or scope, and a bad option', async () => {
    const key = newKey();
    await run({ key, payload: { a: 1, b: 2 } });
    expect(await run({ key, payload: { b: 2, a: 1 } })).toBe(1);
    await expect(run({ key, payload: { a: 2 } })).rejects.toMatchObject({ code: 'idempotency_conflict' });
    await expect(run({})).rejects.toMatchObject({ code: 'idempotency_key_required' });
    await expect(run({ key, scope: undefined })).rejects.toMatchObject({ code: 'idempotency_scope_invalid' });
    await expect(run({ key, waitMs: -1 })).rejects.toThrow('waitMs');
    expect(probe.runs).toBe(1);
  });

  it('throws a stored error again, without what was nested in it', async () => {
    const error = Object.assign(new Error('refused'), {
      name: 'PspError',
      code: 'E42',
      status: 503,
      request: { token: 'top-secret' },
    });
    const [first, second] = await twice(() => Promise.reject(error));
    expect(first).toBe(error);
    expect([second.name, second.message, second.code, probe.runs]).toEqual(['PspError', 'refused', 'E42', 1]);
    expect(await apps.storedText()).not.toContain('top-secret');
    expect((await twice(() => Promise.reject(new NotFoundException())))[1]).toBeInstanceOf(NotFoundException);
  });

  it('runs again after a status in releaseOn, or after any error if it is resumable', async () => {
    await twice(() => Promise.reject(new ServiceUnavailableException()), { releaseOn: [503] });
    const [, second] = await twice(({ attempt }) => (attempt === 1 ? Promise.reject(new Error()) : attempt), {
      resumable: true,
    });
    expect([second, probe.runs]).toEqual([2, 4]);
  });

  it('does not pass off the refusal of a call inside it as its own', async () => {
    const inner = { key: newKey(), payload: 1 };
    await run(inner);
    for (const error of await twice(() => run({ ...inner, payload: 2 })))
      expect([error.code, error.message]).toEqual([undefined, expect.stringContaining('inside')]);
  });

  it('returns a result that it cannot store, and refuses a repeat', async () => {
    for (const value of ['x'.repeat(200), new Response('paid')]) {
      const [first, second] = await twice(() => value, { maxResponseBytes: 100 });
      expect([first === value, second.code]).toEqual([true, 'idempotency_response_too_large']);
    }
    expect(probe.runs).toBe(2);
  });
});
