import { jest } from '@jest/globals';
import { Controller, Logger, Post } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { createConnection } from 'mysql2/promise';
import {
  CurrentExecution,
  IdempotencyModule,
  Idempotent,
  plannedWrite,
  type Execution,
} from '../../src/index.js';
import {
  eventually,
  listen,
  moduleOf,
  newKey,
  useDatabase,
  type RunningApp,
} from '../support/library-app.js';

const INSERT = "INSERT INTO sales (item) VALUES ('book')";

describe.each([true, false])('with multipleStatements %s', (multipleStatements) => {
  const held = useDatabase();
  let app: RunningApp;
  let write;

  @Controller('sales')
  class Sales {
    @Post()
    @Idempotent({ resumable: true })
    sell(@CurrentExecution() execution: Execution) {
      execution.onCommit(write, 'book');
      return {};
    }
  }

  const sell = (key = newKey()) => app.send('/sales', { key });
  const sales = async () => (await held.database.query('SELECT 1 FROM sales')).length;

  beforeAll(async () => {
    await held.database.query('CREATE TABLE sales (id INT AUTO_INCREMENT PRIMARY KEY, item TEXT)');
    const imports = [
      TypeOrmModule.forRoot({ ...held.database.options, multipleStatements, dateStrings: true }),
      IdempotencyModule.forRoot({ scope: () => 'acme' }),
    ];
    app = await listen(moduleOf({ imports, controllers: [Sales] }));
    held.closeLater(app.app);
  });
  beforeEach(() => held.database.query('DELETE FROM sales'));

  it.each([' -- a comment', ' # a comment', ';', ';\n'])(
    'statements that end in %j are committed before the answer leaves',
    async (ending) => {
      for (const count of [1, 2]) {
        const before = await sales();
        write = plannedWrite(() => ({ statements: Array(count).fill(INSERT + ending) }));
        expect([(await sell()).status, (await sales()) - before]).toEqual([201, count]);
      }
    },
  );

  it('a statement that fails undoes those before it, and the retry commits once', async () => {
    const key = newKey();
    write = plannedWrite(() => ({ statements: [INSERT, 'INSERT INTO nowhere VALUES (1)'] }));
    expect([(await sell(key)).status, await sales()]).toEqual([500, 0]);
    write = plannedWrite(() => ({ statements: [INSERT] }));
    expect([(await sell(key)).status, await sales()]).toEqual([201, 1]);
  });

  it.each([' /* open', '; -- a comment'])('a statement that ends in %j is never lost', async (ending) => {
    write = plannedWrite(() => ({ statements: [INSERT + ending] }));
    const { status } = await sell();
    expect([status, await sales()]).toEqual(status === 201 ? [201, 1] : [500, 0]);
  });

  it.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', () => Promise.reject(new SyntaxError())],
  ])('an onCommitted that %s is logged, and the caller gets the response', async (_, onCommitted) => {
    const errors = jest.spyOn(Logger.prototype, 'error');
    write = plannedWrite(() => ({ statements: [INSERT], onCommitted }));
    const { status } = await sell();
    const logged = errors.mock.calls.join();
    errors.mockRestore();
    expect([status, await sales()]).toEqual([201, 1]);
    expect(logged).toContain('failed after its transaction: SyntaxError');
  });

  it("a planner reads rows in the app's format", async () => {
    let rows;
    write = plannedWrite(async (_items, { query }) => {
      rows = await query("SELECT DATE('2027-01-02') day");
      return { statements: [] };
    });
    expect([(await sell()).status, rows]).toEqual([201, [{ day: '2027-01-02' }]]);
  });

  it('a planner that swallows a deadlock is asked again, and nothing is written twice', async () => {
    await held.database.query("INSERT INTO sales VALUES (1, 'pen'), (2, 'ink')");
    const other = await createConnection(held.database.url);
    const lock = (id) => `SELECT 1 FROM sales WHERE id=${id} FOR UPDATE`;
    // MySQL rolls back the transaction that has written less.
    await other.query('BEGIN');
    await other.query(`UPDATE sales SET item='pencil' WHERE id=1`);
    for (let rows = 0; rows < 5; rows++) await other.query(INSERT);
    let asked = 0;
    write = plannedWrite(async (_items, { query }) => {
      if (++asked > 1) return { statements: [INSERT] };
      await query(lock(2));
      await Promise.allSettled([query(lock(1)), other.query(lock(2)).finally(() => other.end())]);
      return { statements: [INSERT, 'INSERT INTO nowhere VALUES (1)'] };
    });
    expect([(await sell()).status, asked, await sales()]).toEqual([201, 2, 3]);
  });

  it('a planner that hangs is not taken for an outage of MySQL', async () => {
    const outages = jest.spyOn(Logger.prototype, 'error');
    let asked = 0;
    write = plannedWrite(() => (++asked > 1 ? { statements: [INSERT] } : new Promise<never>(() => {})));
    await sell();
    await eventually(async () => (await sales()) === 1);
    const logged = outages.mock.calls.join();
    outages.mockRestore();
    expect(logged).not.toContain('MySQL is unavailable');
  });

  it('a statement that is too large for MySQL fails its attempt, and is not sent for ever', async () => {
    const [{ bytes }] = await held.database.query('SELECT @@max_allowed_packet bytes');
    const key = newKey();
    write = plannedWrite(() => ({ statements: [`SELECT '${'x'.repeat(Number(bytes))}'`] }));
    expect((await sell(key)).status).toBe(500);
    write = plannedWrite(() => ({ statements: [INSERT] }));
    await eventually(async () => (await sell(key)).status === 201);
    expect(await sales()).toBe(1);
  });
});
