// These run in real processes, because jest keeps Node's tracking of promises on, and so would hide the fault.
import { send } from '../support/http.js';
import { createDatabase } from '../support/mysql.js';
import { startServer } from '../support/process.js';

test.concurrent.each([
  ['transactional', 402, ['own']],
  ['plain', 201, ['job', 'own']],
])("a %s route does not take another request's transaction for its own", async (MODE, status, items) => {
  const database = await createDatabase();
  await database.query('CREATE TABLE orders (item VARCHAR(16))');
  const app = await startServer('test/faults/apps/two-requests-app.ts', [], {
    DATABASE_URL: database.url,
    MODE,
  });
  try {
    const answers = await Promise.all([
      send(`${app.url}/protected`, { key: 'a' }),
      send(`${app.url}/own`, {}),
    ]);
    const rows = await database.query('SELECT item FROM orders ORDER BY item');
    expect([answers.map((answer) => answer.status), rows.map(({ item }) => item)]).toEqual([
      [status, 201],
      items,
    ]);
  } finally {
    await app.stop();
    await database.drop();
  }
});
