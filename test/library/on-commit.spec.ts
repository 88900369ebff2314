import { plannedWrite, Refusal } from '../../src/index.js';
import { fail, heard, Note, tenant, useShop } from './shop.js';

const shop = useShop();

const isOk = ({ status }) => status === 201;

it.each(['/plain', '/resumable', '/transactional'])(
  'on %s, a write is called once, as its own tenant',
  async (path) => {
    const calls: unknown[] = [];
    shop.script = (execution, { name }) =>
      execution.onCommit(async () => {
        calls.push(tenant());
        await shop.save(name);
        if (name.endsWith('3')) throw new Error('a failing neighbour');
      });
    const answers = await shop.crowd(path, 40);
    const rows = await shop.rows();
    expect([answers.filter(isOk).length, rows.length, calls.length, new Set(calls).size]).toEqual([
      36, 36, 40, 40,
    ]);
    expect(rows.filter((row) => row.tenant !== row.name)).toEqual([]);
    expect(new Set(heard)).toEqual(new Set(['commit', 'rollback']));
  },
);

it('a shared write runs as no tenant, and every try gets the items as they were given', async () => {
  const tenants: unknown[] = [];
  const insert = (manager, notes) => (tenants.push(tenant()), manager.insert(Note, notes));
  for (const name of ['n3', 'n14', 'n25']) await shop.save(name);
  let open;
  const together = new Promise((resolve) => (open = resolve));
  shop.script = async (execution, { name }) => {
    const note = shop.notes.create({ name, password: 'secret' });
    execution.onCommit(insert, note);
    note.password = 'changed afterwards';
    if (shop.runs === 30) open();
    await together;
  };
  expect((await shop.crowd('/plain', 30)).filter(isOk)).toHaveLength(27);
  const passwords = (await shop.rows()).flatMap(({ password }) => password ?? []);
  expect(passwords).toEqual(Array(27).fill('hash(secret)'));
  expect([new Set(tenants), tenants.length < 30]).toEqual([new Set([undefined]), true]);
});

it('a listener hears each call as its own tenant', async () => {
  const tenants = new Set();
  const stop = shop.keys.on('executed', () => tenants.add(tenant()));
  shop.script = () => ({});
  await shop.crowd('/plain', 20).finally(stop);
  expect(tenants.size).toBe(20);
});

it('release() in a run that an interceptor retries does not count against the run that succeeds', async () => {
  shop.script = (execution) => {
    execution.onCommit(() => shop.save(`run ${shop.runs}`));
    if (shop.runs > 1) return {};
    execution.release();
    return fail(503);
  };
  const [first, second] = await shop.twice('/plain/retried');
  expect([first.status, second.json.replayed, await shop.names()]).toEqual([201, true, ['run 2']]);
});

it('release() in a later run does not free a key whose earlier run may have acted', async () => {
  shop.script = (execution) => (shop.runs > 1 && execution.release(), fail(500));
  const [, second] = await shop.twice('/plain/retried');
  expect([second.json.replayed, shop.runs]).toEqual([true, 2]);
});

describe.each(['/plain', '/resumable', '/transactional'])('on %s', (path) => {
  const soldOut = new Refusal(409, { code: 'sold_out' }, { 'retry-after': '5' });

  it('a write that refuses gives its answer, commits nothing and frees the key', async () => {
    shop.script = (execution) =>
      execution.onCommit(async () => {
        await shop.save(`run ${shop.runs}`);
        if (shop.runs === 1) throw soldOut;
      });
    const key = `sold out on ${path}`;
    const refused = await shop.send(path, { key });
    expect([refused.status, refused.json, refused.headers['retry-after']]).toEqual([409, soldOut.body, '5']);
    expect((await shop.send(path, { key, body: { other: true } })).status).toBe(201);
    expect(await shop.rows()).toMatchObject([{ name: 'run 2' }]);
  });

  it('a planned write refuses one request and commits its neighbours', async () => {
    let committed = 0;
    const insert = plannedWrite<string>((names) => ({
      statements: names.map((name) => `INSERT INTO notes (name) VALUES ('${name}')`),
      refusals: names.map((name) => (name.endsWith('3') ? soldOut : undefined)),
      onCommitted: () => (committed += names.length),
    }));
    shop.script = (execution, { name }) => execution.onCommit(insert, name);
    const answers = await shop.crowd(path, 20);
    expect([answers.filter(isOk).length, answers.filter(({ status }) => status === 409).length]).toEqual([
      18, 2,
    ]);
    expect([(await shop.rows()).length, committed]).toEqual([18, 18]);
  });
});
