// These run in real processes, because jest keeps Node's tracking of promises on, and so would hide the faults.
import { Client } from 'undici';
import { send } from '../support/http.js';
import { createDatabase } from '../support/mysql.js';
import { startServer } from '../support/process.js';

async function sendTogether(url) {
  const [answer] = await Promise.all([send(`${url}/protected`, { key: 'a' }), send(`${url}/own`, {})]);
  return answer.status;
}

async function sendOnOneSocket(url) {
  const client = new Client(url);
  await (await client.request({ method: 'POST', path: '/background' })).body.dump();
  const answer = await client.request({
    method: 'POST',
    path: '/protected',
    headers: { 'idempotency-key': 'a' },
  });
  await answer.body.dump();
  await client.close();
  return answer.statusCode;
}

test.concurrent.each([
  ['transactional', 'a waiting request', sendTogether, 402, ['own']],
  ['plain', 'a waiting request', sendTogether, 201, ['job', 'own']],
  ['transactional', 'the last request on its socket', sendOnOneSocket, 402, ['own']],
])('a %s route does not join the transaction of %s', async (MODE, _whose, sendBoth, status, items) => {
  const database = await createDatabase();
  await database.query('CREATE TABLE orders (item VARCHAR(16))');
  const app = await startServer('test/faults/apps/two-requests-app.ts', [], {
    DATABASE_URL: database.url,
    MODE,
  });
  try {
    expect(await sendBoth(app.url)).toBe(status);
    const rows = await database.query('SELECT item FROM orders ORDER BY item');
    expect(rows.map(({ item }) => item)).toEqual(items);
  } finally {
    await app.stop();
    await database.drop();
  }
});
