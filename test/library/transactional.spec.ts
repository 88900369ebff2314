import { setTimeout as sleep } from 'node:timers/promises';
import { gate } from '../faults/wait.js';
import { newKey } from '../support/library-app.js';
import { fail, heard, Note, useShop } from './shop.js';

const shop = useShop();

const NESTINGS = shop.nestings;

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
    ['/committed', (_execution, { name }) => write(name).then(() => write(`${name}b`))],
    [
      '/resumable-committed',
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
        .then(shop.timeOut)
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
  const write = (name, fails = false, onBegun = () => {}) =>
    nest(async (manager) => {
      await manager.insert(Note, { name }).then(onBegun);
      await sleep(5);
      await manager.insert(Note, { name: `${name}2` });
      if (fails) throw new Error('no');
    });

  it('may come first, roll back, and leave the rest in a transaction', async () => {
    shop.script = async () => {
      await write('b', true).catch(() => undefined);
      await shop.save(`run ${shop.runs}`);
      if (shop.runs === 1) fail(500);
    };
    await shop.twice('/transactional');
    expect(await shop.names()).toEqual(['run 2']);
  });

  it('rolls back alone', async () => {
    shop.script = async () => {
      await shop.save('a');
      await write('b', true).catch(() => undefined);
      await write('c');
    };
    await shop.send('/committed');
    expect(await shop.names()).toEqual(['a', 'c', 'c2']);
  });

  it("waits for a neighbour's lock on the same row", async () => {
    const { id } = await shop.notes.save({ name: '0' });
    const increment = () =>
      nest(async (manager) => {
        const { name } = await manager.findOne(Note, { where: { id }, lock: { mode: 'pessimistic_write' } });
        await manager.update(Note, id, { name: String(Number(name) + 1) });
      });
    shop.script = () => Promise.all([increment(), increment(), increment()]);
    expect([(await shop.send('/committed')).status, await shop.names()]).toEqual([201, ['3']]);
  });

  it("never takes a neighbour's rows with it unseen", async () => {
    const begun = gate();
    shop.script = () =>
      Promise.allSettled([
        shop.save('a'),
        write('b', true, begun.open),
        write('c'),
        begun.opened.then(() => shop.save('d')),
      ]).then(() => ({}));
    const { status } = await shop.send('/committed');
    // A runner has no callback, so nothing shows which statements to hold back for it.
    expect([status, await shop.names()]).toEqual(
      way === 'a query runner' ? [500, []] : [201, ['a', 'c', 'c2', 'd']],
    );
  });
});
