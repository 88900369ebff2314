import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from 'rxjs';
import { runInTransaction, runOnTransactionCommit, runOnTransactionRollback } from 'typeorm-transactional';
import { afterCommit, Idempotent } from '../../src/index.js';
import { SILENCE_LIMIT_S } from '../../src/shared/mysql/connection.js';
import { gate } from '../faults/wait.js';
import { eventually, newKey } from '../support/library-app.js';
import { fail, heard, Note, useShop } from './shop.js';

// A lease that is short enough for a test to outlast the time for which MySQL keeps a silent connection.
const shop = useShop({ options: { leaseMs: 3000 } });

describe('in a transactional handler', () => {
  const answer = shop.outcome;

  it('afterCommit does not call back after a rollback, even once writes are allowed again', async () => {
    let resume;
    await answer(() => {
      resume = AsyncResource.bind((work) => work());
      fail(500);
    });
    await eventually(() =>
      resume(() =>
        shop.save('late').then(
          () => true,
          () => false,
        ),
      ),
    );
    expect(resume(() => afterCommit(() => 'called'))).toBeUndefined();
  });

  it('a save that fails half-way leaves nothing, though its error is caught', async () => {
    const family = () => shop.notes.create({ name: 'parent', children: [{ name: 'taken' }] });
    const script = async () => {
      await Promise.allSettled([shop.save('taken'), shop.save('taken'), shop.save('other')]);
      await shop.notes.save(family()).catch(() => undefined);
    };
    expect(await answer(script)).toEqual([201, ['other', 'taken']]);
  });

  it('a repository may lock rows, and sees what is not committed yet', async () => {
    const script = async () => {
      await shop.save('a');
      await shop.notes.findOneOrFail({ where: { name: 'a' }, lock: { mode: 'pessimistic_write' } });
      expect([await shop.names(), heard]).toEqual([[], []]);
    };
    expect(await answer(script)).toEqual([201, ['a']]);
  });

  it("an Observable's work and an outer interceptor's work join too", async () => {
    shop.script = () => defer(() => shop.save('a'));
    const crowd = await shop.crowd('/transactional/audited', 5);
    expect([crowd.filter(({ status }) => status === 201).length, await shop.names()]).toEqual([
      1,
      ['a', 'audit'],
    ]);
  });

  it('work that is not awaited commits whole, and work after the end is ordinary', async () => {
    const later = gate();
    const script = () => {
      void shop.dataSource.transaction(() =>
        shop
          .save('a')
          .then(() => sleep(50))
          .then(() => shop.save('b')),
      );
      void later.opened.then(() => shop.save('later'));
    };
    expect(await answer(script)).toEqual([201, ['a', 'b']]);
    later.open();
    await eventually(async () => (await shop.names()).includes('later'));
  });

  it('a statement that would commit is refused, and a raw ROLLBACK is a nested one', async () => {
    expect(
      await answer(() =>
        shop.save('a').then(() => shop.dataSource.query('-- tidy up\n/* all */ TRUNCATE notes')),
      ),
    ).toEqual([500, []]);
    const script = async () => {
      const runner = shop.dataSource.createQueryRunner();
      await shop.save('a');
      for (const text of ['BEGIN', `INSERT INTO notes (name) VALUES ('b')`, 'ROLLBACK'])
        await runner.query(text);
      await runner.release();
    };
    expect(await answer(script, '/committed')).toEqual([201, ['a']]);
  });

  it('a statement sees what others have committed, unless the first to run asks for a stricter level', async () => {
    const growth = async () => {
      const before = await shop.notes.count();
      await shop.query('INSERT INTO notes (name) VALUES (UUID())');
      return (await shop.notes.count()) - before;
    };
    const strict = () => shop.dataSource.transaction('REPEATABLE READ', growth);
    const texts: string[] = [];
    // Saving a name that was just deleted would lock the gap in which the other connection inserts.
    const afterWrite = () => shop.save('never deleted').then(growth);
    for (shop.script of [growth, strict, () => growth().then(strict), afterWrite])
      texts.push((await shop.send('/transactional')).text);
    expect(texts).toEqual(['1', '0', '0', '1']);
  });

  it('a branch of Promise.all that is still writing leaves nothing when another throws', async () => {
    const writeMany = async () => {
      for (let n = 0; n < 50; n++) await shop.save(`n${n}`);
    };
    let branch;
    const script = () => Promise.all([(branch = writeMany()), shop.save('a').then(() => fail(500))]);
    await answer(script);
    await expect(branch).rejects.toThrow('rolled back');
    expect(await shop.names()).toEqual([]);
  });

  it('a stream may be read while its rows are written', async () => {
    await shop.held.database.query('INSERT INTO notes (name, password) VALUES ?', [
      Array.from({ length: 60 }, (_, n) => [n, 'x'.repeat(200)]),
    ]);
    shop.script = async () => {
      for await (const row of await shop.notes.createQueryBuilder('n').stream())
        await shop.notes.delete(row.n_id);
    };
    expect([(await shop.send('/transactional')).status, await shop.names()]).toEqual([201, []]);
  });

  it('a deadlock that the handler turns into a 400 is not stored', async () => {
    const ids = [(await shop.save('a')).id, (await shop.save('b')).id];
    const locked = [gate(), gate()];
    shop.script = async (_execution, { name }) => {
      const side = Number(name);
      await shop.notes.update(ids[side]!, { password: name });
      locked[side]!.open();
      await locked[1 - side]!.opened;
      await shop.notes.update(ids[1 - side]!, { password: name }).catch(() => fail(400));
    };
    const calls = ['0', '1'].map((name) => ({ key: newKey(), body: { name } }));
    const sendBoth = async () =>
      (await Promise.all(calls.map((call) => shop.send('/transactional', call)))).map(({ status }) => status);
    expect([new Set(await sendBoth()), await sendBoth()]).toEqual([new Set([201, 400]), [201, 201]]);
  });

  it("typeorm-transactional's hooks wait for the real commit", async () => {
    const hooks: unknown[] = [];
    shop.script = async () => {
      await runInTransaction(async () => {
        await shop.save('a');
        runOnTransactionCommit(() => void shop.names().then((names) => hooks.push(names)));
        runOnTransactionRollback(() => hooks.push('rollback'));
      });
      await sleep(50);
      if (shop.runs === 1) fail(500);
    };
    await shop.twice('/transactional');
    await eventually(() => hooks.length === 2);
    expect(hooks).toEqual(['rollback', ['a']]);
  });

  it('a subscriber may query after the commit', async () => {
    const counts: number[] = [];
    shop.dataSource.subscribers.push({
      afterTransactionCommit: async ({ manager }) => void counts.push(await manager.count(Note)),
    });
    shop.script = (_execution, { name }) => shop.save(name);
    await shop.crowd('/transactional', 20).finally(() => shop.dataSource.subscribers.pop());
    expect([counts.length, Math.min(...counts) > 0]).toEqual([20, true]);
  });

  it('an interceptor that retries starts from a clean transaction', async () => {
    const script = () => shop.save(`run ${shop.runs}`).then(() => shop.runs === 1 && fail(500));
    expect(await answer(script, '/transactional/retried')).toEqual([201, ['run 2']]);
  });

  it('there are no steps, and the error points to resumable', async () => {
    shop.script = (execution) => execution.step('pay', () => 1).catch(({ message }) => message);
    expect((await shop.send('/transactional')).text).toContain('make it resumable');
    expect(() => Idempotent({ resumable: true, transactional: true })(class {})).toThrow('not both');
  });

  it('a duplicate takes no connection, and a slow handler keeps its key and its transaction', async () => {
    const [key, slow] = [newKey(), gate()];
    shop.script = (_execution, { name }) => shop.save(name).then(() => slow.opened);
    const first = [
      shop.send('/transactional', { key, body: { name: 'a' } }),
      shop.send('/transactional', { body: { name: 'b' } }),
    ];
    await eventually(() => shop.runs === 2);
    // Past the time after which MySQL closes a silent connection.
    await sleep(1000 * (SILENCE_LIMIT_S + 1));
    expect((await shop.send('/transactional', { key, body: { name: 'a' } })).json.code).toBe(
      'request_in_progress',
    );
    slow.open();
    expect((await Promise.all(first)).map(({ status }) => status)).toEqual([201, 201]);
    expect([shop.runs, await shop.names()]).toEqual([2, ['a', 'b']]);
  });

  it('a retry is answered while a long queue for the pool stands still', async () => {
    const [done, stuck] = [{ key: newKey(), body: { name: 'done' } }, gate()];
    shop.script = (_execution, { name }) => shop.save(name).then(() => name === 'done' || stuck.opened);
    await shop.send('/transactional', done);
    const queue = Array.from({ length: 20 }, (_, name) => shop.send('/transactional', { body: { name } }));
    await eventually(() => shop.runs === 21);
    expect((await shop.send('/transactional', done)).headers['idempotent-replayed']).toBe('true');
    stuck.open();
    expect((await Promise.all(queue)).filter(({ status }) => status === 201)).toHaveLength(20);
    expect([shop.runs, (await shop.names()).length]).toEqual([21, 21]);
  });

  it('the pool gets its connections back as they were', async () => {
    shop.script = (_execution, { name }) => shop.save(name);
    await shop.crowd('/transactional', 30);
    const ask = () =>
      shop.dataSource.query('SELECT SLEEP(0.1), @@wait_timeout=@@GLOBAL.wait_timeout AND @@autocommit same');
    expect((await Promise.all([ask(), ask()])).map(([{ same }]) => Number(same))).toEqual([1, 1]);
  });
});

it('run takes the mode too', async () => {
  const options = { scope: 'jobs', key: newKey(), transactional: true };
  const job = ({ attempt }) =>
    shop.save(`attempt ${attempt}`).then(({ name }) => (attempt === 1 ? fail(500) : name));
  await expect(shop.keys.run(options, job)).rejects.toThrow('500');
  expect([await shop.keys.run(options, job), await shop.keys.run(options, job)]).toEqual([
    'attempt 2',
    'attempt 2',
  ]);
  expect(await shop.names()).toEqual(['attempt 2']);
  const nested = shop.keys.run({ ...options, key: newKey() }, () =>
    shop.keys.run({ ...options, key: newKey() }, job),
  );
  await expect(nested).rejects.toThrow('inside a transaction');
});
