import { Propagation, runInTransaction } from 'typeorm-transactional';
import { afterCommit, outsideTransaction } from '../../src/index.js';
import { until } from '../faults/wait.js';
import { newKey } from '../support/library-app.js';
import { Account, insertNote, statusesOf, useBank } from './bank.js';
import { fail } from './shop.js';

const bank = useBank({ storage: { multipleStatements: true } });
const query = (text: string) => bank.dataSource.query(text);
const book = () => bank.bookings().insert({ seat: 1 });

describe('a statement that may end the transaction', () => {
  /** Books a seat, sends the statement, fails once, and is retried twice. */
  async function withRetries(statement: string, path = '/transactional') {
    const work = async () => {
      await book();
      await query(statement).catch(() => undefined);
      if (bank.runs === 1) fail(500);
    };
    bank.script = path === '/transactional' ? work : (execution) => execution.transaction('book', work);
    const key = newKey();
    const answers = [...(await bank.twice(path, key)), await bank.send(path, { key })];
    return { key, answers, seats: await bank.seats() };
  }

  describe.each(['/transactional', '/resumable'])('on %s', (path) => {
    it.each([
      'BEGIN /* x */',
      'START TRANSACTION READ WRITE',
      'COMMIT AND CHAIN',
      'TRUNCATE notes',
      'LOCK TABLES notes WRITE',
    ])('%s is refused before it is sent', async (statement) => {
      const { answers, seats } = await withRetries(statement, path);
      expect([statusesOf(answers), seats]).toEqual([[500, 500, 500], []]);
      expect(bank.logged.join()).toContain('would commit');
    });

    it.each([
      [`${insertNote('a')}; COMMIT`, [1]],
      ['SET LOCAL autocommit=1', [1]],
      ['SET @a=1, autocommit=1', [1]],
      ['REPAIR TABLE notes', [1]],
      ['/*!50000 COMMIT */', [1]],
      ['CALL commits()', [1]],
      ['CALL rolls_back()', []],
      ['CALL starts_over()', [1]],
    ])('%s stores no success, and its key does not run again', async (statement, kept) => {
      const { key, answers, seats } = await withRetries(statement, path);
      expect([statusesOf(answers), answers[2]!.json.code]).toEqual([
        [500, 500, 500],
        'idempotency_outcome_unknown',
      ]);
      expect([bank.runs, seats]).toEqual([1, kept]);
      expect(await bank.keys.inspect({ scope: 'acme', key })).toMatchObject({ state: 'unknown' });
    });

    it.each([
      ['CALL books(2)', [1, 2]],
      ['CALL complains()', [1]],
      ['SET SESSION sql_notes=1', [1]],
      ['CREATE TEMPORARY TABLE IF NOT EXISTS scratch (id INT)', [1]],
      ['DO 1; DO 2', [1]],
    ])('%s leaves it open, and is done exactly once', async (statement, kept) => {
      const { answers, seats } = await withRetries(statement, path);
      expect([statusesOf(answers), seats]).toEqual([[500, 201, 201], kept]);
    });
  });

  it('does not run again if the connection is lost between its commit and our check', async () => {
    const retrying = withRetries('CALL commits_slowly()');
    const sleeper = await until('the procedure to commit', async () =>
      (await bank.query('SHOW PROCESSLIST')).find(
        ({ db, Info }) => db === bank.held.database.name && String(Info).includes('SLEEP'),
      ),
    );
    await bank.query(`KILL ${Number(sleeper.Id)}`);
    const { answers, seats } = await retrying;
    expect([answers[2]!.json.code, bank.runs, seats]).toEqual(['idempotency_outcome_unknown', 1, [1]]);
  });

  it('is refused in a shared write, which may be called again', async () => {
    bank.script = (execution) =>
      execution.onCommit((manager) => book().then(() => manager.query('CALL commits()')), 1);
    expect([statusesOf(await bank.twice('/resumable')), await bank.seats()]).toEqual([[500, 500], []]);
  });
});

describe('a nested transaction that rolls back', () => {
  it.each(Object.entries(bank.nestings))('through %s undoes what a function wrote', async (_way, nest) => {
    const debit = () =>
      nest((manager) => manager.query('SELECT debit()').then(() => fail(400))).catch(String);
    expect(await bank.outcome(() => debit().then(() => bank.save('a')))).toEqual([201, ['a']]);
    expect(await bank.outcome(() => bank.save('b').then(debit), '/committed')).toEqual([201, ['a', 'b']]);
    expect(await bank.balances()).toEqual([1000, 1000]);
  });

  it("is a failed save on createQueryRunner('master') too", async () => {
    const family = () => bank.notes.create({ name: 'parent', children: [{ name: 'taken' }] });
    const script = () =>
      bank
        .save('taken')
        .then(() => bank.onRunner((runner) => runner.manager.save(family()).catch(String), 'master'));
    expect(await bank.outcome(script)).toEqual([201, ['taken']]);
  });

  describe('to a savepoint that the app has named', () => {
    const undo = (before, inside) => () =>
      bank.nestings['a query runner']!(async (manager) => {
        await before(manager);
        await manager.query('SAVEPOINT `Mine`');
        await inside(manager);
        await manager.query('ROLLBACK TO mine');
      });

    it("is refused if it holds another runner's write", () =>
      bank.expectRefusal(undo(book, book), "another runner's write"));

    it('drops only its own writes and afterCommit calls', async () => {
      const calls: string[] = [];
      const write = (name) => (manager) =>
        manager.query(insertNote(name)).then(() => afterCommit(() => calls.push(name)));
      const script = undo(() => write('kept')(bank.dataSource), write('undone'));
      expect([await bank.outcome(script), calls]).toEqual([[201, ['kept']], ['kept']]);
    });
  });

  describe.each([Propagation.REQUIRES_NEW, Propagation.NOT_SUPPORTED])('around %s', (propagation) => {
    const countFailure = () => runInTransaction(() => bank.save('wrong PIN'), { propagation });

    it.each(['/transactional', '/committed'])(
      'is refused on %s, wherever the 401 is thrown',
      async (path) => {
        await bank.expectRefusal(
          () => runInTransaction(() => countFailure().then(() => fail(401))),
          '',
          path,
        );
        await bank.expectRefusal(() => runInTransaction(countFailure).then(() => fail(401)), '', path);
      },
    );

    it('keeps the row with outsideTransaction', async () => {
      const script = () =>
        runInTransaction(() =>
          bank
            .save('undone')
            .then(() => outsideTransaction(countFailure))
            .then(() => fail(401)),
        );
      expect(await bank.outcome(script)).toEqual([401, ['wrong PIN']]);
    });
  });

  it('does not take what outsideTransaction wrote through a rerouted repository', async () => {
    const write = () => outsideTransaction(() => bank.save('a').then(() => bank.notes.insert({ name: 'b' })));
    expect(await bank.outcome(() => runInTransaction(() => write().then(() => fail(401))))).toEqual([
      401,
      ['a', 'b'],
    ]);
  });
});

it('a function that a query builder calls joins', async () => {
  const select = () => bank.dataSource.createQueryBuilder().select('debit()').fromDummy().getRawOne();
  bank.script = () => select().then(() => bank.runs === 1 && fail(500));
  expect([statusesOf(await bank.twice('/transactional')), await bank.balances()]).toEqual([
    [500, 201],
    [999, 1000],
  ]);
});

describe.each(['/bare', '/transactional'])('on %s', (path) => {
  it('of two saves side by side, one with a duplicate, the other stays', async () => {
    const saveAll = (names) => bank.notes.save(names.map((name) => bank.notes.create({ name })));
    await bank.save('taken');
    const script = () =>
      Promise.allSettled([saveAll(['a', 'taken']), saveAll(['b', 'c']), query(insertNote('d'))]).then(
        () => ({}),
      );
    expect(await bank.outcome(script, path)).toEqual([201, ['b', 'c', 'd', 'taken']]);
  });

  it.each([
    [
      'a statement that took too long',
      'SELECT /*+ MAX_EXECUTION_TIME(1) */ COUNT(*) FROM information_schema.columns a, information_schema.columns b WHERE a.column_name<b.column_name AND @@version NOT LIKE "%MariaDB%"',
    ],
    ['a bad regular expression', `SELECT name FROM notes WHERE name REGEXP '('`],
    ['a duplicate', insertNote('a')],
    ['bad syntax', 'SELEKT'],
  ])('the handler may catch the error of %s', async (_name, text) => {
    const script = () =>
      bank.onRunner(async (runner) => {
        await runner.query(insertNote('a'));
        await runner.query(text).catch(String);
        await runner.query(insertNote('b'));
      });
    expect(await bank.outcome(script, path)).toEqual([201, ['a', 'b']]);
  });

  it('a rollback after the commit only throws', async () => {
    bank.script = () =>
      bank.onRunner(async (runner) => {
        await runner.startTransaction();
        await runner.query(insertNote('a'));
        await runner.commitTransaction();
        return runner.rollbackTransaction().catch(({ name }) => name);
      });
    expect([(await bank.send(path)).text, await bank.names()]).toEqual(['TransactionNotStartedError', ['a']]);
  });

  it("one runner has its own ROW_COUNT() after a slow update, its insert's id and its variable", async () => {
    bank.script = () =>
      bank.onRunner(async (runner) => {
        const one = async (text) => Number((await runner.query(`SELECT ${text} n`))[0].n);
        await runner.query('SET @tenant=7');
        await runner.query('UPDATE accounts SET balance=SLEEP(0.6)');
        const changed = await one('ROW_COUNT()');
        const { insertId } = await runner.query(insertNote('a'));
        return [changed, (await one('LAST_INSERT_ID()')) - insertId, await one('@tenant')];
      });
    expect((await bank.send(path)).json).toEqual([2, 0, 7]);
  });
});

describe("one connection's session", () => {
  it.each([
    ['variables', (name) => `SET @tenant='${name}'`, 'SELECT @tenant', 'variables or settings'],
    ['ids', insertNote, 'SELECT LAST_INSERT_ID()', 'LAST_INSERT_ID'],
    ['counts', insertNote, 'SELECT ROW_COUNT()', 'ROW_COUNT'],
  ])('is refused to two runners that mix their %s', (_what, set, get, cause) => {
    const use = (name) => bank.onRunner((runner) => runner.query(set(name)).then(() => runner.query(get)));
    return bank.expectRefusal(() => Promise.all([use('a'), use('b')]), cause);
  });

  it('is refused to a runner that was set up before the handler', async () => {
    const runner = bank.dataSource.createQueryRunner();
    await runner.query('SET @tenant=1');
    await bank
      .expectRefusal(() => runner.query(insertNote('a')), 'variables or settings')
      .finally(() => runner.release());
  });

  describe('holds a named lock', () => {
    const lockName = `CONCAT(DATABASE(), ' ann')`;
    const debit = (release: boolean) => () =>
      bank.onRunner(async (runner) => {
        await runner.query(`SELECT GET_LOCK(${lockName}, 30)`);
        try {
          const { balance } = await runner.manager.findOneBy(Account, { id: 1 });
          await runner.manager.update(Account, 1, { balance: balance - 1 });
        } finally {
          if (release) await runner.query(`SELECT RELEASE_LOCK(${lockName})`);
        }
      });
    const isFree = async () => Number((await bank.query(`SELECT IS_FREE_LOCK(${lockName}) free`))[0]!.free);

    it('until the commit, and no longer', async () => {
      bank.script = debit(false);
      expect(new Set(statusesOf(await bank.crowd('/transactional', 50)))).toEqual(new Set([201]));
      expect([await bank.balances(), await isFree()]).toEqual([[950, 1000], 1]);
    });

    it('and refuses to release it before', async () => {
      await bank.expectRefusal(debit(true), 'released a named lock');
      expect([await bank.balances(), await isFree()]).toEqual([[1000, 1000], 1]);
    });

    it.each(['CALL unlocks()', 'CALL `Debits_under_lock`'])('and refuses %s, which releases it', (call) =>
      bank.expectRefusal(() => bank.save('a').then(() => query(call)), 'released a named lock'),
    );
  });
});
