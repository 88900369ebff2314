import { send } from '../support/http.js';
import { createDatabase } from '../support/mysql.js';
import { startServer } from '../support/process.js';
import { until } from './wait.js';

test.concurrent.each(['recoverable', 'deferred'])(
  'a %s call that kills its process does not use up the tries of others',
  async (path) => {
    const database = await createDatabase();
    const start = (env = {}) =>
      startServer('test/faults/apps/poison-app.ts', [], { DATABASE_URL: database.url, ...env });
    const withState = (state) => database.query('SELECT 1 FROM onceover_recoveries WHERE state=?', [state]);
    await database.query('CREATE TABLE orders (item VARCHAR(16))');
    let app = await start({ OUTAGE: 'yes' });
    try {
      for (const item of 'a b c d e poison f g h i j'.split(' '))
        await send(`${app.url}/${path}`, { key: item, body: { item } });
      await app.stop();
      let crashes = -1;
      do {
        crashes++;
        await database.query(`UPDATE onceover_keys SET lease_until=lease_until - INTERVAL 1 MINUTE`);
        await database.query(`
          UPDATE onceover_recoveries SET run_at=run_at - INTERVAL 1 MINUTE, due_at=due_at - INTERVAL 1 MINUTE`);
        app = await start();
        await until(
          'a crash or the end',
          async () => app.child.signalCode || !(await withState('pending'))[0],
        );
      } while (app.child.signalCode);
      expect([crashes, (await withState('given_up')).length]).toEqual([2, 1]);
      expect(await database.query('SELECT DISTINCT item FROM orders')).toHaveLength(10);
    } finally {
      await app.stop();
      await database.drop();
    }
  },
  120_000,
);
