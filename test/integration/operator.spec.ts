import { randomBytes } from 'node:crypto';
import { finish, openSite, placeOrder, range } from './engines.js';

const address = { scope: 'a', key: 'k' };

/** The key `k` has an unknown outcome, and `old` is the attempt that was cut off. */
async function setUp() {
  const site = await openSite();
  const instance = await site.direct();
  const old = await instance.own('k');
  await old.step('pay', () => ({ payment: 7 }));
  old.onCommit(placeOrder('old'));
  await site.lapse(old);
  expect(await instance.ask('k')).toBe('idempotency_outcome_unknown');
  return { site, instance, operator: instance.operator, old };
}

test('an unknown outcome is listed with its steps, and no other key is', async () => {
  const { site, instance, operator, old } = await setUp();
  await instance.own('running');
  await finish(await instance.own('completed'));
  await site.lapse(await instance.own('abandoned', { resumable: true }));

  const { keys } = await operator.listUnknown();
  expect(keys).toMatchObject([{ ...address, state: 'unknown', executionId: old.id, attempts: 1 }]);
  expect([...keys[0]!.steps]).toEqual([['pay', { payment: 7 }]]);
  expect(Math.abs(keys[0]!.createdAt.getTime() - Date.now())).toBeLessThan(60_000);
  for (const key of ['running', 'completed', 'abandoned'])
    expect(await operator.inspect({ scope: 'a', key })).toMatchObject({ state: key });
  expect(await operator.inspect({ scope: 'b', key: 'k' })).toBeUndefined();
});

test('pages cover every unknown outcome once, however many finished keys lie between', async () => {
  const { site, instance, operator } = await setUp();
  for (const scope of ['a', 'b', 'z']) {
    for (const key of ['x', 'y']) await site.lapse(await instance.own(key, { scope }));
  }
  const numbers = `(${range(160)
    .map((number) => `SELECT ${number} n`)
    .join(' UNION ALL ')})`;
  await site.query(`
    INSERT INTO onceover_keys (scope, idempotency_key, fingerprint, execution_id, owner, state, resumable, created_at, lease_until, expires_at)
    SELECT 'm', a.n*160+b.n, '', '', '', 'completed', 0, NOW(), NOW(), '2999-01-01' FROM ${numbers} a, ${numbers} b`);

  const pages: string[][] = [];
  let cursor: string | undefined;
  do {
    const page = await operator.listUnknown({ cursor, limit: 3 });
    pages.push(page.keys.map(({ scope, key }) => scope + String(key)));
    cursor = page.cursor;
  } while (cursor);
  expect(pages).toEqual([['ak', 'ax', 'ay'], ['bx', 'by', 'zx'], ['zy']]);
  expect((await operator.listUnknown({ scope: 'b' })).keys).toHaveLength(2);
  await expect(operator.listUnknown({ limit: 0 })).rejects.toThrow('limit');
});

test('a freed key runs again, and its old owner can write nothing', async () => {
  const { site, instance, operator, old } = await setUp();
  expect([await operator.free(address), await operator.free(address)]).toEqual([true, false]);
  const next = await instance.own('k', { payload: 'another' });
  expect(next.id).not.toBe(old.id);
  expect(await finish(old)).toBe('idempotency_lease_lost');
  expect(await site.orders()).toEqual([]);
});

test('a resolved key replays what was recorded, to its own payload only', async () => {
  const { site, instance, operator, old } = await setUp();
  await expect(operator.resolve(address, { status: 99 })).rejects.toThrow('status');
  await expect(operator.resolve(address, { status: 200, headers: { a: 'b\r\nc: d' } })).rejects.toThrow();
  expect(await operator.resolve(address, { status: 201, headers: { Location: '/7' }, body: { id: 7 } })).toBe(
    true,
  );

  expect(await finish(old)).toBe('idempotency_lease_lost');
  expect(await instance.ask('k')).toBe('{"id":7}');
  expect(await instance.ask('k', { payload: 'another' })).toBe('idempotency_conflict');
  expect((await operator.inspect(address))?.response).toMatchObject({
    status: 201,
    headers: { location: '/7' },
  });
  expect(await site.orders()).toEqual([]);
});

test('an owner that was only paused still finishes, and is then not overruled', async () => {
  const { site, instance, operator, old } = await setUp();
  expect(await finish(old)).toBe('commit');
  expect([await operator.free(address), await operator.resolve(address, { status: 200 })]).toEqual([
    false,
    false,
  ]);
  expect(await instance.ask('k')).toBe('done');
  expect(await site.orders()).toEqual(['old']);
});

test('a running key cannot be freed, resolved or erased', async () => {
  const { instance, operator } = await setUp();
  const attempt = await instance.own('running');
  const running = { scope: 'a', key: 'running' };
  const changed = [
    operator.free(running),
    operator.resolve(running, { status: 200 }),
    operator.erase(running),
  ];
  expect(await Promise.all(changed)).toEqual([false, false, false]);
  expect(await finish(attempt)).toBe('commit');
});

test('an erased key keeps nothing of its request, and stays spent', async () => {
  const { site, instance, operator } = await setUp();
  await finish(await instance.own('finished'), 'private');
  for (const key of ['k', 'finished']) {
    expect(await operator.erase({ scope: 'a', key })).toBe(true);
    expect(await instance.ask(key)).toBe('idempotency_response_erased');
  }
  const rows = await site.query<Record<string, Buffer | null>>('SELECT steps, response FROM onceover_keys');
  expect(rows.flatMap(Object.values).join()).not.toMatch(/private|payment/);
});

test('a record under a lost encryption key is shown as unreadable, and never runs again', async () => {
  const { site, instance, operator } = await setUp();
  const encrypting = await site.direct({ encryptionKeys: [randomBytes(32)] });
  await finish(await encrypting.own('sealed'));
  expect(await operator.inspect({ scope: 'a', key: 'sealed' })).toMatchObject({
    state: 'completed',
    unreadable: true,
  });
  expect(await instance.ask('sealed')).toBe('idempotency_record_unreadable');
});
