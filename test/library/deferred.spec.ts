import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { createConnection } from 'mysql2/promise';
import { defer } from 'rxjs';
import { afterCommit, Deferred, deferredId, IdempotencyEngine } from '../../src/index.js';
import { gate } from '../faults/wait.js';
import { eventually } from '../support/library-app.js';
import { onceover } from '../support/process.js';
import { released } from '../support/released.js';
import { fail, tenant, useShop } from './shop.js';

let sent: { to: unknown; id?: string; tenant?: string }[];
let onSend: () => unknown;

@Injectable()
class Mail {
  @Deferred('mail.send', { maxTries: 2 })
  async send(to: unknown) {
    sent.push({ to, id: deferredId(), tenant: tenant() });
    await onSend();
    return 'sent';
  }

  @Deferred('mail.digest') digest() {
    return defer(() => this.send('digest'));
  }
}

const shop = useShop({
  options: { leaseMs: 1000, encryptionKeys: [randomBytes(32)] },
  more: { providers: [Mail] },
});
const engine = () => shop.app.app.get(IdempotencyEngine);
const rows = () => shop.query('SELECT * FROM onceover_recoveries');
const recipients = async () => (await engine().runner.whenIdle(), sent.map(({ to }) => to));
const command = (...args: string[]) =>
  onceover(['executions', ...args, '--json'], { DATABASE_URL: shop.held.database.url });
let mail: Mail;

beforeEach(async () => {
  [mail, sent, onSend] = [shop.app.app.get(Mail), [], () => undefined];
  await shop.query('DELETE FROM onceover_recoveries');
});

it.each<[string, string, (execution, work) => unknown]>([
  ['a handler', '/transactional', (_execution, work) => work()],
  ['a step', '/resumable', (execution, work) => execution.transaction('save', work)],
  ['onCommit', '/plain', (execution, work) => execution.onCommit(work)],
  ['a shared onCommit', '/plain', (execution, work) => execution.onCommit(work, 1)],
])('in %s, it starts after the commit, in no request, without a poll', async (_name, path, run) => {
  let names, early;
  onSend = async () => (names = await shop.names());
  shop.script = (execution) =>
    run(execution, async () => {
      early = [await mail.send(new Date(7)), sent.length];
      await shop.save('row');
    });
  const { status } = await shop.send(path, { headers: { 'x-tenant': 'one' } });
  expect([status, early]).toEqual([201, [undefined, 0]]);
  expect(sent).toEqual([{ to: new Date(7), id: expect.any(String), tenant: undefined }]);
  await engine().runner.whenIdle();
  expect([names, await rows()]).toEqual([['row'], []]);
});

it('runs as it always did outside a transaction, and after the commit', async () => {
  shop.script = () => mail.send('now');
  expect((await shop.send('/plain')).text).toBe('sent');
  await shop.outcome(() => afterCommit(() => mail.send('after')));
  expect(sent).toEqual([{ to: 'now' }, { to: 'after' }]);
});

it('subscribes to an Observable, and does not lend its id to a call inside it', async () => {
  await shop.outcome(() => mail.digest());
  await engine().runner.whenIdle();
  expect(sent).toEqual([{ to: 'digest' }]);
});

it('is dropped with its transaction or its savepoint, and after them', async () => {
  let late!: Promise<unknown>;
  await shop.outcome(async () => {
    late = sleep(50).then(() => mail.send('late'));
    await mail.send('failed');
    fail(402);
  });
  await late;
  await shop.outcome(async () => {
    await mail.send('kept');
    await shop.dataSource.transaction(() => mail.send('undone').then(() => fail(500))).catch(() => undefined);
  });
  expect([await recipients(), await rows()]).toEqual([['kept'], []]);
});

it('is ordinary work a lease after a rollback, as a write is', async () => {
  const leaseIsOver = gate();
  let late!: Promise<unknown>;
  await shop.outcome(() => {
    late = leaseIsOver.opened.then(() => mail.send('late'));
    fail(402);
  });
  setTimeout(leaseIsOver.open, 1100);
  await shop.outcome(() => late);
  expect(sent).toEqual([{ to: 'late' }]);
});

it('does not count the calls of a savepoint that was rolled back towards the limit', async () => {
  const large = 'x'.repeat(2_500_000);
  await shop.outcome(async () => {
    await shop.dataSource.transaction(() => mail.send(large).then(() => fail(500))).catch(() => undefined);
    await mail.send(large);
  });
  expect(await recipients()).toHaveLength(1);
});

it('gets its arguments as they were at the call', async () => {
  const to = { names: ['first'] };
  await shop.outcome(() => mail.send(to).then(() => to.names.push('second')));
  expect(await recipients()).toEqual([{ names: ['first'] }]);
});

it('runs once for each item of a shared onCommit write that is tried again', async () => {
  const write = async (_manager, items) => {
    for (const item of items) await mail.send(item);
    if (items.includes(3)) fail(500);
  };
  let count = 0;
  shop.script = (execution) => execution.onCommit(write, ++count);
  await Promise.all(Array.from({ length: 6 }, () => shop.send('/plain')));
  expect((await recipients()).map(String).toSorted()).toEqual(['1', '2', '4', '5', '6']);
});

it('may defer another call, which gets an id of its own', async () => {
  const options = { scope: 'acme', key: 'inner', transactional: true };
  onSend = () => sent.length === 1 && shop.keys.run(options, () => mail.send('inner'));
  await shop.outcome(() => mail.send('outer'));
  await eventually(() => sent.length === 2);
  expect(await recipients()).toEqual(['outer', 'inner']);
  expect(new Set([undefined, ...sent.map(({ id }) => id)]).size).toBe(3);
});

it('saves any number of calls in one statement, and runs each once', async () => {
  const insertion = jest.spyOn(engine().recoveries, 'insertion');
  await shop.outcome(() => Promise.all(Array.from({ length: 300 }, (_, n) => mail.send(n))));
  expect(insertion).toHaveBeenCalledTimes(1);
  await eventually(async () => (await rows()).length === 0);
  expect([sent.length, new Set(sent.map(({ id }) => id)).size]).toEqual([300, 300]);
});

it.each<[string, unknown]>([
  ['function', { callback() {} }],
  ['promise', Promise.resolve()],
  ['WeakMap', new WeakMap()],
  ['bytes in all', 'x'.repeat(5_000_000)],
])('refuses at the call what cannot be saved: %s', async (cause, to) => {
  let error;
  await shop.outcome(async () => {
    try {
      await mail.send(to);
    } catch (thrown) {
      error = thrown;
    }
  });
  expect(error.message).toMatch(new RegExp(`"mail.send"\\) cannot be saved: .*${cause}`));
  expect([await recipients(), await rows()]).toEqual([[], []]);
});

it('keeps its lease while it runs, and is encrypted', async () => {
  const slow = gate();
  onSend = () => slow.opened;
  await shop.outcome(() => mail.send('secret@example.com'));
  await sleep(1300);
  // The first lease is over, so only a renewal can have put `run_at` in the future.
  const held = 'SELECT input FROM onceover_recoveries WHERE run_at>UTC_TIMESTAMP(3)';
  const row = await eventually(async () => (await shop.query(held))[0]);
  const { deferred } = await shop.keys.stats();
  slow.open();
  expect(deferred.count).toBe(1);
  expect(deferred.oldestAgeMs).toBeGreaterThan(1000);
  expect(deferred.oldestAgeMs).toBeLessThan(60_000);
  expect(String(row.input)).not.toContain('secret');
  expect(await recipients()).toHaveLength(1);
});

it('does not poll without a pause while the leases of its running calls cannot be renewed', async () => {
  const slow = gate();
  onSend = () => slow.opened;
  await shop.outcome(() => Promise.all(Array.from({ length: 100 }, (_, n) => mail.send(n))));
  const locker = await createConnection(shop.held.database.url);
  await locker.query('LOCK TABLES onceover_recoveries READ');
  const polls = jest.spyOn(engine().recoveries, 'due');
  await sleep(2500);
  const pollsUnderLock = polls.mock.calls.length;
  await locker.end();
  slow.open();
  expect(await recipients()).toHaveLength(100);
  expect(pollsUnderLock).toBeLessThan(5);
});

it('runs out of tries under one id, and an operator can retry it or drop it', async () => {
  const abandoned: object[] = [];
  const stop = shop.keys.on('abandoned', (event) => abandoned.push(event));
  onSend = () => fail(400);
  await shop.outcome(() => Promise.all([mail.send('a'), mail.send('b')]));
  await eventually(() => abandoned.length === 2);
  stop();
  const [a, b] = sent.map(({ id }) => id!);
  expect(abandoned).toContainEqual(expect.objectContaining({ key: a, handler: 'mail.send', attempt: 2 }));
  expect(await shop.keys.stats()).toMatchObject({ abandoned: { count: 2 }, deferred: { count: 0 } });
  const listed = { name: 'mail.send', state: 'abandoned', tries: 2 };
  expect(JSON.parse((await command('list')).stdout).deferred).toMatchObject([listed, listed]);

  onSend = () => undefined;
  expect(await shop.keys.dropDeferred({ id: b! })).toBe(1);
  expect(JSON.parse((await command('retry', 'mail.send')).stdout)).toEqual({ calls: 1 });
  await eventually(async () => (await rows()).length === 0);
  expect(sent.filter(({ to }) => to === 'a').map(({ id }) => id)).toEqual([a, a, a]);
  expect(sent).toHaveLength(5);
});

it('tells the operator of calls whose method has been renamed', async () => {
  onSend = () => fail(500);
  await shop.outcome(() => mail.digest());
  await engine().runner.whenIdle();
  await shop.query(`UPDATE onceover_recoveries SET name='mail.old', run_at=run_at - INTERVAL 2 MINUTE`);
  await shop.outcome(() => fail(500), '/resumable');
  await shop.query(
    `UPDATE onceover_keys SET lease_until=lease_until - INTERVAL 9 SECOND WHERE state='suspended'`,
  );
  await shop.query(`
    INSERT INTO onceover_recoveries (scope, idempotency_key, name, execution_id, state, tries, due_at)
    SELECT scope, idempotency_key, 'orders.old', execution_id, 'pending', 0, lease_until FROM onceover_keys
    WHERE state='suspended'`);
  await engine().runner.reportUnknownNames();
  for (const name of ['mail.old', 'orders.old'])
    expect(shop.logged.join()).toContain(`Calls of "${name}" are waiting`);
  expect(await shop.keys.listDeferred()).toMatchObject([{ name: 'mail.old', state: 'overdue' }]);
});

it.each([[[]], ['abandonned'], [['overdue', 'done']]])('refuses to list by the state %j', async (state) => {
  await expect(shop.keys.listDeferred({ state })).rejects.toThrow(
    'one or more of waiting, overdue, abandoned',
  );
});

it('tells the operator of a renamed method behind the backlog of another', async () => {
  onSend = () => fail(500);
  // Unlike `send`, it does not run out of tries within a second.
  await shop.outcome(() => Promise.all(Array.from({ length: 101 }, async () => mail.digest())));
  await engine().runner.whenIdle();
  await shop.query(`UPDATE onceover_recoveries SET name='mail.many', run_at=run_at - INTERVAL 2 MINUTE`);
  await shop.query(
    `UPDATE onceover_recoveries SET name='mail.one', run_at=run_at + INTERVAL 1 MINUTE LIMIT 1`,
  );
  for (const name of ['mail.many', 'mail.one']) {
    await engine().runner.reportUnknownNames();
    expect(shop.logged.join()).toContain(`Calls of "${name}" are waiting`);
  }
});

it('is not among the rows that version 0.2 deletes, even when it is overdue', async () => {
  const { RecoveryStore } = await import(released('src/idempotency/store/recovery-store.ts', '0.2'));
  const { identifier } = await import(released('src/shared/mysql/sql.ts', '0.2'));
  const tables = { keys: identifier('onceover_keys'), recoveries: identifier('onceover_recoveries') };
  onSend = () => fail(500);
  await shop.outcome(() => mail.send('a'));
  await engine().runner.whenIdle();
  await shop.query(`
    UPDATE onceover_recoveries SET name='mail.old', run_at=run_at - INTERVAL 1 YEAR, due_at=due_at - INTERVAL 1 YEAR`);
  expect(await new RecoveryStore(engine().database, tables).due(['mail.old'], 10)).toEqual([]);
  expect(await rows()).toHaveLength(1);
});

it('commits with a transaction that the app supplies', async () => {
  const { settings } = engine();
  settings.transaction = (work) =>
    shop.dataSource.transaction((tx) => work(tx, async (text) => (await tx.query(text)).affectedRows));
  try {
    await shop.outcome(() => mail.send('failed').then(() => fail(500)));
    await shop.outcome(() => mail.send('kept'));
  } finally {
    settings.transaction = undefined;
  }
  expect([await recipients(), await rows()]).toEqual([['kept'], []]);
});

it('is waited for by a shutdown', async () => {
  let isDone = false;
  onSend = () => sleep(300).then(() => (isDone = true));
  await shop.outcome(() => mail.send('a'));
  await engine().pending.finishRunning();
  expect([isDone, await rows()]).toEqual([true, []]);
});
