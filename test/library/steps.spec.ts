import { setTimeout as sleep } from 'node:timers/promises';
import { Decimal } from 'decimal.js';
import { DataSource } from 'typeorm';
import { runInTransaction } from 'typeorm-transactional';
import { gate } from '../faults/wait.js';
import { eventually, newKey } from '../support/library-app.js';
import { fail, Note, useShop } from './shop.js';

const classes = [{ type: Decimal, name: 'Decimal', save: String, restore: (text) => new Decimal(text) }];
const shop = useShop({ options: { classes } });

let charges: string[];
beforeEach(() => void (charges = []));

const charge = (what: string) => () => charges.push(what);
const failOnce = () => shop.runs === 1 && fail(500);
const statuses = (answers) => answers.map(({ status }) => status);

describe.each([
  ['typeorm-transactional', (work) => runInTransaction(work), () => shop.notes.manager],
  ['@nestjs-cls/transactional', (work) => shop.txHost.withTransaction(work), () => shop.txHost.tx],
])("inside the app's own transaction, through %s", (_name, transact, manager) => {
  const save = (name) => manager().save(manager().create(Note, { name }));

  describe.each(['step', 'transaction'])('a %s that writes', (kind) => {
    it('is not saved if that transaction rolls back, while one that only charges is', async () => {
      shop.script = (execution) =>
        transact(async () => {
          const pay = execution.step('pay', () => manager().count(Note).then(charge('card')));
          const [{ id }] = await Promise.all([execution[kind]('save', () => save('row')), pay]);
          return failOnce() || { id };
        });
      const [first, second] = await shop.twice('/resumable');
      expect([first.status, charges]).toEqual([500, ['card']]);
      expect(await shop.rows()).toMatchObject([{ id: second.json.id }]);
    });

    it('is saved with that transaction', async () => {
      shop.script = async (execution) => {
        await transact(() => execution[kind]('save', () => save(`row ${shop.runs}`)));
        failOnce();
      };
      expect(statuses(await shop.twice('/resumable'))).toEqual([500, 201]);
      expect(await shop.names()).toEqual(['row 1']);
    });

    it('needs no second connection', async () => {
      shop.script = (execution, { name }) =>
        transact(() => save(name).then(() => execution[kind]('save', () => save(`${name}b`))));
      expect(new Set(statuses(await shop.crowd('/resumable', 30)))).toEqual(new Set([201]));
      expect(await shop.names()).toHaveLength(60);
    });
  });

  it('a transaction that fails takes back only its own writes', async () => {
    shop.script = (execution) =>
      transact(async () => {
        await save('kept');
        await execution
          .transaction('save', () => save('undone').then(() => fail(400)))
          .catch(() => undefined);
      });
    await shop.send('/resumable');
    expect(await shop.names()).toEqual(['kept']);
  });
});

it("a step that writes in a query runner's transaction, or in another step's, waits for it", async () => {
  shop.script = async (execution) => {
    const runner = shop.dataSource.createQueryRunner();
    await runner.startTransaction();
    await execution.step('a', () => runner.manager.insert(Note, { name: 'a' }));
    await (shop.runs === 1 ? runner.rollbackTransaction() : runner.commitTransaction());
    await runner.release();
    await execution.transaction('outer', () => execution.step('b', () => shop.save('b')).then(failOnce));
  };
  expect(statuses(await shop.twice('/resumable'))).toEqual([500, 201]);
  expect(await shop.names()).toEqual(['a', 'b']);
});

it('so does one in a raw transaction, or in that of another DataSource', async () => {
  const other = await new DataSource(shop.held.database.options).initialize();
  const insert = (on, name) => () => on.query('INSERT INTO notes (name) VALUES (?)', [name]);
  shop.script = async (execution) => {
    const runner = shop.dataSource.createQueryRunner();
    await runner.query('START TRANSACTION');
    await execution.step('a', insert(runner, 'a'));
    await runner.query(shop.runs === 1 ? 'ROLLBACK' : 'COMMIT').finally(() => runner.release());
    await other.transaction((manager) => execution.step('b', insert(manager, 'b')).then(failOnce));
    if (shop.runs === 2) fail(500);
  };
  const key = newKey();
  const answers = [...(await shop.twice('/resumable', key)), await shop.send('/resumable', { key })];
  await other.destroy();
  expect([statuses(answers), await shop.names()]).toEqual([
    [500, 500, 201],
    ['a', 'b'],
  ]);
});

describe('a step that is under way when the handler fails', () => {
  it('is waited for and saved', async () => {
    shop.script = (execution) =>
      Promise.all([
        execution.step('pay', () => sleep(200).then(charge('card'))),
        execution.step('stock', failOnce),
      ]);
    expect([statuses(await shop.twice('/resumable')), charges]).toEqual([[500, 201], ['card']]);
  });

  it('keeps the key after a timeout has been answered', async () => {
    const [key, slow] = [newKey(), gate()];
    shop.script = (execution) =>
      execution.step('pay', () => {
        shop.timeOut();
        return slow.opened.then(charge('card'));
      });
    expect(statuses(await shop.twice('/resumable/limited', key))).toEqual([408, 409]);
    slow.open();
    await eventually(async () => (await shop.send('/resumable/limited', { key })).status === 201);
    expect(charges).toEqual(['card']);
  });
});

describe('a step that throws', () => {
  class Declined extends Error {
    code = 'declined';
  }
  const card = () => (shop.runs === 1 ? Promise.reject(new Declined()) : charge('card')());

  it.each(['/resumable', '/resumable/retried'])(
    'throws again on %s if the handler went on to another',
    async (path) => {
      shop.script = async (execution) => {
        await execution.step('card', card).catch((error) => {
          if (!(error instanceof Declined && error.code === 'declined')) throw error;
          return execution.step('wallet', charge('wallet'));
        });
        failOnce();
      };
      const [, second] = await shop.twice(path);
      expect([second.status, shop.runs, charges]).toEqual([201, 2, ['wallet']]);
    },
  );

  it.each<[string, (execution, error) => unknown]>([
    ['came out of the handler', (_execution, error) => Promise.reject(error)],
    ['was turned into another', () => fail(502)],
    [
      'came out after another step',
      (execution, cause) =>
        execution.step('log', () => 1).then(() => Promise.reject(new Error('', { cause }))),
    ],
  ])('runs again if its error %s', async (_name, handle) => {
    shop.script = (execution) => execution.step('card', card).catch((error) => handle(execution, error));
    expect([(await shop.twice('/resumable'))[1].status, charges]).toEqual([201, ['card']]);
  });

  it('may be tried again by the handler', async () => {
    let tries = 0;
    const pay = (execution) => execution.step('card', () => (++tries === 1 ? fail(502) : charge('card')()));
    shop.script = (execution) =>
      pay(execution)
        .catch(() => execution.step('log', () => 1).then(() => pay(execution)))
        .then(failOnce);
    expect([statuses(await shop.twice('/resumable')), charges]).toEqual([[500, 201], ['card']]);
  });
});

it('an interceptor that retries gets the saved result', async () => {
  shop.script = async (execution) => {
    const payment = await execution.step('pay', () => ({ n: charge('card')() }));
    payment.n *= 10;
    return failOnce() || payment;
  };
  expect([(await shop.send('/resumable/retried')).json.n, charges]).toEqual([10, ['card']]);
});

it('the limit counts inherited steps, and no step runs or commits twice past it', async () => {
  const key = newKey();
  const big = 'x'.repeat(1_900_000);
  shop.script = async (execution) => {
    await execution.transaction('save', () => shop.save(`row ${shop.runs}`));
    for (let n = 0; n < shop.runs; n++) await execution.step(`big ${n}`, () => (charge(`big ${n}`)(), big));
    fail(500);
  };
  for (let n = 0; n < 6; n++) await shop.send('/resumable', { key });
  const { steps } = (await shop.keys.inspect({ scope: 'acme', key }))!;
  expect([[...steps.keys()], charges]).toEqual([
    ['save', 'big 0', 'big 1'],
    ['big 0', 'big 1', 'big 2'],
  ]);
  expect(await shop.names()).toEqual(['row 1']);
});

it('a registered class comes back as itself', async () => {
  shop.script = async (execution) => {
    const { price } = await execution.step('quote', () => ({ price: new Decimal('0.1') }));
    return failOnce() || price.plus('0.2').toFixed();
  };
  expect((await shop.twice('/resumable'))[1].text).toBe('0.3');
});
