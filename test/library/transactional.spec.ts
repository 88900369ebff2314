import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from 'rxjs';
import { runInTransaction } from 'typeorm-transactional';
import { Idempotent } from '../../src/index.js';
import { gate } from '../faults/wait.js';
import { eventually, newKey } from '../support/library-app.js';
import { fail, heard, Note, useShop } from './shop.js';

const shop = useShop();

async function withRunner(work) {
  const runner = shop.dataSource.createQueryRunner();
  await runner.connect();
  await runner.startTransaction();
  try {
    await work(runner.manager);
    await runner.commitTransaction();
  } catch (error) {
    await runner.rollbackTransaction();
    throw error;
  } finally {
    await runner.release();
  }
}

const NESTINGS = {
  'dataSource.transaction': (work) => shop.dataSource.transaction(work),
  'a query runner': withRunner,
  'typeorm-transactional': (work) => runInTransaction(() => work(shop.notes.manager)),
  '@nestjs-cls/transactional': (work) => shop.txHost.withTransaction(() => work(shop.txHost.tx)),
};

const WAYS = {
  'an injected repository': (name) => shop.save(name),
  'the manager': (name) => shop.dataSource.manager.insert(Note, { name }),
  'a raw query': (name) => shop.dataSource.query('INSERT INTO notes (name) VALUES (?)', [name]),
  'a query builder': (name) =>
    shop.dataSource.createQueryBuilder().insert().into(Note).values({ name }).execute(),
  ...Object.fromEntries(
    Object.entries(NESTINGS).map(([way, nest]) => [
      way,
      (name) => nest((manager) => manager.insert(Note, { name })),
    ]),
  ),
};

describe.each(Object.entries(WAYS))('a write through %s', (_way, write) => {
  const failOnce = async (name) => {
    await write(`${name} ${shop.runs}`);
    if (shop.runs === 1) throw new Error('a passing error');
  };

  it.each([
    ['a transactional handler', '/transactional', () => failOnce('row')],
    [
      'execution.transaction',
      '/resumable',
      (execution) => execution.transaction('save', () => failOnce('row')),
    ],
    ['onCommit', '/resumable', (execution) => execution.onCommit(() => failOnce('row'))],
    [
      'a shared onCommit',
      '/resumable',
      (execution) => execution.onCommit((_, [name]) => failOnce(name), 'row'),
    ],
  ])('joins %s', async (_where, path, script) => {
    shop.script = script;
    const key = newKey();
    const statuses = [...(await shop.twice(path, key)), await shop.send(path, { key })].map(
      ({ status }) => status,
    );
    expect([statuses, shop.runs, await shop.names()]).toEqual([[500, 201, 201], 2, ['row 2']]);
  });

  it.each([
    ['/transactional', (_execution, { name }) => write(name).then(() => write(`${name}b`))],
    [
      '/resumable',
      (execution, { name }) => execution.transaction('save', () => write(name).then(() => write(`${name}b`))),
    ],
  ])('needs no second connection on %s, for 30 calls on a pool of 2', async (path, script) => {
    shop.script = script;
    expect((await shop.crowd(path, 30)).filter(({ status }) => status !== 201)).toEqual([]);
    expect(await shop.names()).toHaveLength(60);
  });
});

describe('the attempt ends with', () => {
  it.each<[string, string, boolean, (execution) => unknown]>([
    ['success', 'stored', true, () => ({})],
    ['release()', 'free', false, (execution) => (execution.release(), {})],
    ['a status in releaseOn', 'free', false, () => fail(423)],
    ['429', 'free', false, () => fail(429)],
    ['503', 'free', false, () => fail(503)],
    ['408', 'run again', false, () => fail(408)],
    ['502', 'run again', false, () => fail(502)],
    ['402', 'stored', false, () => fail(402)],
  ])('%s: the key is %s', async (_name, fate, committed, ending) => {
    const key = newKey();
    shop.script = (execution) => shop.save('row').then(() => ending(execution));
    const first = await shop.send('/transactional', { key });
    expect(await shop.names()).toEqual(committed ? ['row'] : []);
    expect(new Set(heard)).toEqual(new Set([committed ? 'commit' : 'rollback']));

    shop.script = () => ({});
    const other = await shop.send('/transactional', { key, body: { other: true } });
    const same = await shop.send('/transactional', { key });
    const replayed = same.json.replayed && same.status === first.status;
    expect(other.status === 201 ? 'free' : replayed ? 'stored' : same.status === 201 && 'run again').toBe(
      fate,
    );
  });

  it('a timeout: nothing that the handler wrote before or after it stays', async () => {
    const [late, done] = [gate(), gate()];
    shop.script = () =>
      shop
        .save('before')
        .then(() => late.opened)
        .then(() => shop.save('after'))
        .finally(done.open);
    expect((await shop.send('/transactional/limited')).status).toBe(408);
    late.open();
    await done.opened;
    expect(await shop.names()).toEqual([]);
  });
});

describe.each(Object.entries(NESTINGS))('a nested transaction through %s', (way, nest) => {
  const write = (name, fails = false) =>
    nest(async (manager) => {
      await manager.insert(Note, { name });
      await sleep(5);
      await manager.insert(Note, { name: `${name}2` });
      if (fails) throw new Error('no');
    });

  it('rolls back alone', async () => {
    shop.script = async () => {
      await shop.save('a');
      await write('b', true).catch(() => undefined);
      await write('c');
    };
    await shop.send('/transactional');
    expect(await shop.names()).toEqual(['a', 'c', 'c2']);
  });

  it("never takes a neighbour's rows with it unseen", async () => {
    shop.script = () =>
      Promise.allSettled([
        shop.save('a'),
        write('b', true),
        write('c'),
        sleep(2).then(() => shop.save('d')),
      ]).then(() => ({}));
    const { status } = await shop.send('/transactional');
    // A runner has no callback, so nothing shows which statements to hold back for it.
    expect([status, await shop.names()]).toEqual(
      way === 'a query runner' ? [500, []] : [201, ['a', 'c', 'c2', 'd']],
    );
  });
});

describe('in a transactional handler', () => {
  const answer = async (script, path = '/transactional') => {
    shop.script = script;
    return [(await shop.send(path)).status, await shop.names()];
  };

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
    expect(await answer(() => shop.save('a').then(() => shop.dataSource.query('TRUNCATE notes')))).toEqual([
      500,
      [],
    ]);
    const script = async () => {
      const runner = shop.dataSource.createQueryRunner();
      await shop.save('a');
      for (const text of ['BEGIN', `INSERT INTO notes (name) VALUES ('b')`, 'ROLLBACK'])
        await runner.query(text);
      await runner.release();
    };
    expect(await answer(script)).toEqual([201, ['a']]);
  });

  it('an isolation level holds if it comes first, and SERIALIZABLE is never dropped unseen', async () => {
    const readsLive = () =>
      shop.dataSource.transaction('READ COMMITTED', async () => {
        await shop.notes.count();
        await shop.held.database.query(`INSERT INTO notes (name) VALUES ('outside')`);
        expect(await shop.notes.count()).toBe(1);
      });
    expect(await answer(readsLive)).toEqual([201, ['outside']]);
    const late = () => shop.save('a').then(() => shop.dataSource.transaction('SERIALIZABLE', async () => {}));
    expect(await answer(late)).toEqual([500, ['outside']]);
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
    await sleep(5000);
    expect((await shop.send('/transactional', { key, body: { name: 'a' } })).json.code).toBe(
      'request_in_progress',
    );
    slow.open();
    expect((await Promise.all(first)).map(({ status }) => status)).toEqual([201, 201]);
    expect([shop.runs, await shop.names()]).toEqual([2, ['a', 'b']]);
  });

  it('the pool gets its connections back as they were', async () => {
    await answer(() => shop.save('a'));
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
