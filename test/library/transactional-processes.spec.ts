import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../faults/wait.js';
import { built } from '../support/build.js';
import { send } from '../support/http.js';
import { newKey, useDatabase } from '../support/library-app.js';
import { startProgram, type Program } from '../support/program.js';

const held = useDatabase();
const programs: Program[] = [];

// Node finds Nest 11 and TypeORM 0.3 only from inside the folder that has them.
const root = process.env.SUITE === 'nest11' ? built(`../nest11/run-${process.pid}`) : built('.');

async function start() {
  const env = { ...process.env, DATABASE_URL: held.database.url };
  const program = startProgram([process.execPath, join(root, 'test/faults/apps/blocking-app.js')], { env });
  programs.push(program);
  const [, url] = await program.waitFor(/Listening on (\S+)/);
  return { ...program, post: (path, body?, key = newKey()) => send(url + path, { key, body }) };
}

const rowsOf = async (name: string) =>
  (await held.database.query('SELECT 1 FROM orders WHERE name=?', [name])).length;

beforeAll(async () => {
  if (root !== built('.'))
    for (const part of ['package.json', 'src', 'test/faults/apps'])
      cpSync(built(part), join(root, part), { recursive: true });
  await held.database.query('CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(64))');
});
afterEach(() => Promise.all(programs.splice(0).map((program) => program.stop('SIGKILL'))));
afterAll(() => root !== built('.') && rmSync(root, { recursive: true }));

it("saves that nobody awaits before a 400 are refused and logged, and only the app's own rejection ends it", async () => {
  const app = await start();
  expect((await app.post('/careless')).status).toBe(400);
  await until('both to fail', () => app.output.stdout.match(/did not await/g)?.length === 2);
  expect(app.output.stderr).toContain('Orders.careless was still working');
  expect([
    (await app.post('/orders', { name: 'next' })).status,
    await rowsOf('at once'),
    await rowsOf('later'),
  ]).toEqual([201, 0, 0]);
  await app.post('/bug').catch(String);
  expect(await app.exited).toMatchObject({ code: 1, stderr: expect.stringContaining("the app's own") });
});

it('a blocked event loop fails nothing within the lease, and retries on another instance wait', async () => {
  const [app, other] = await Promise.all([start(), start()]);
  const statuses: number[] = [];
  let isOver = false;
  // Some are inside their handlers when the loop blocks, and some are waiting for a claim or a commit.
  const bystanders = [0, 0, 0, 300, 300].map(async (sleepMs) => {
    while (!isOver) statuses.push((await app.post('/orders', { name: 'bystander', sleepMs })).status);
  });
  await until('the bystanders', () => statuses.length > 5);

  const [key, body] = [newKey(), { name: 'blocker', blockMs: 5000 }];
  const blocking = app.post('/orders', body, key).finally(() => (isOver = true));
  await app.waitFor(/Blocking/);
  const retries = new Set<unknown>();
  for (; !isOver; await sleep(100))
    retries.add((await other.post('/orders', body, key)).headers['idempotency-error'] ?? 'replay');
  await Promise.all(bystanders);

  retries.delete('replay');
  expect(app.output.stderr).not.toContain('ERROR');
  expect([(await blocking).status, retries, await rowsOf('blocker')]).toEqual([
    201,
    new Set(['request_in_progress']),
    2,
  ]);
  expect([new Set(statuses), await rowsOf('bystander')]).toEqual([new Set([201]), 2 * statuses.length]);
  expect(other.output.stdout).not.toContain('Blocking');
});
