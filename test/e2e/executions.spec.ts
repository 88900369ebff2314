import { randomBytes } from 'node:crypto';
import { callOf, LIMIT_MS, useDeployment } from '../faults/deployment.js';
import type { Instance } from '../faults/storm/instance.js';
import { until } from '../faults/wait.js';
import { send } from '../support/http.js';
import { onceover } from '../support/process.js';
import { released } from '../support/released.js';

const newSecret = () => randomBytes(32).toString('base64');
const ENCRYPTION_KEYS = newSecret();
const HOSTILE = '\u001b[2Jorder\n\u202e1042';

const app = useDeployment({ ENCRYPTION_KEYS, OPTIONS: '{"tablePrefix":"shop_","leaseMs":3000}' });
let instance: Instance;

/** The app's own settings are in the environment too. */
const run = (args: string[], env = {}) =>
  onceover(['executions', args[0]!, '--table-prefix', 'shop_', ...args.slice(1)], {
    DATABASE_URL: app.database.url,
    ENCRYPTION_KEYS,
    LOG_LEVEL: 'verbose',
    ...env,
  });

async function json(...args: string[]) {
  const { code, stdout, stderr } = await run([...args, '--json']);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return JSON.parse(stdout);
}

const refusal = (text: string) => ({ code: 1, stdout: '', stderr: expect.stringContaining(text) });
const tables = async () => (await app.database.query('SHOW TABLES')).flatMap(Object.values);
const retry = async (path: string, key: string, body = {}) =>
  (await app.ask(instance, callOf(path, key, body))).response!;
const binary = () =>
  send(`${instance.life.url}/payments`, {
    headers: { 'idempotency-key': '\xfe\xff', 'x-tenant': 'other' },
    body: { fail: true, label: HOSTILE },
  });

test(
  'on the tables of the release, it says what to do and creates nothing',
  async () => {
    const old = await app.start({ LIBRARY: released('src/index.ts') });
    await app.ask(old, callOf('/payments', 'done'));
    await app.ask(old, callOf('/payments', 'failed', { fail: true }));
    await app.ask(old, callOf('/orders', 'left', { fail: true }));
    for (const key of ['acted', 'idle']) await app.midHandler(old, callOf('/payments', key), 'paid');
    await old.stop('SIGKILL');

    const before = await tables();
    const [behind, misnamed] = await Promise.all([
      run(['list']),
      run(['list', '--table-prefix', 'onceover_']),
    ]);
    expect(behind).toMatchObject(refusal('its schema is behind. Start the app on this release'));
    expect(misnamed).toMatchObject(refusal('Add --table-prefix shop_.'));
    expect(await tables()).toEqual(before);
  },
  LIMIT_MS,
);

describe('once the app runs this release', () => {
  beforeAll(async () => {
    instance = await app.start();
    await binary();
    for (const key of ['acted', 'idle'])
      await until('its lease to end', async () => (await retry('/payments', key)).status === 500);
  }, LIMIT_MS);

  test('list gives the keys that may need a person, old and new, by state, age, scope and page', async () => {
    await app.database.query(
      `UPDATE shop_keys SET created_at=created_at - INTERVAL 3 HOUR WHERE idempotency_key IN ('idle', 'done')`,
    );
    const [all, aged, first] = await Promise.all([
      json('list'),
      json('list', '--older-than', '2h', '--state', 'unknown,completed'),
      json('list', '--scope', 'acme', '--limit', '3'),
    ]);
    expect(all.executions).toMatchObject([
      { scope: 'acme', key: 'acted', state: 'unknown', handler: null },
      { key: 'failed', state: 'completed', status: 500 },
      { key: 'idle', state: 'unknown' },
      { key: 'left', state: expect.stringMatching(/resumable|abandoned/), saved_steps: ['pay', 'save'] },
      { scope: 'other', key: null, key_hex: 'feff', handler: 'Routes.pay', label: HOSTILE },
    ]);
    expect(aged.executions).toMatchObject([{ key: 'done' }, { key: 'idle' }]);
    expect(await json('list', '--scope', 'acme', `--cursor=${first.cursor}`)).toMatchObject({
      executions: [{ key: 'left' }],
      cursor: null,
    });
  });

  test("list and show keep users' text from acting on a terminal, and name a key that is not UTF-8", async () => {
    const outputs = await Promise.all([run(['list']), run(['show', 'other', '--hex', 'feff'])]);
    for (const { stdout } of outputs) {
      expect(stdout).toContain('--hex feff');
      expect(stdout).toContain('\\u001b[2Jorder\\u000a\\u202e1042');
      expect(stdout).not.toContain('\u001b');
    }
    expect(outputs[1].stdout).toMatch(/^Status +500$/m);
    expect((await json('show', 'acme', 'left')).steps[0]).toEqual({ name: 'pay', result: '{ receipt: 2 }' });
  });

  test('free lets an unknown outcome or a stored error run again, but not a success', async () => {
    const [success, absent] = await Promise.all([
      run(['free', 'acme', 'done', '--force']),
      run(['free', 'acme', 'Done']),
      json('free', 'acme', 'idle'),
      json('free', 'other', '--hex', 'FEFF'),
    ]);
    expect(success).toMatchObject(refusal('it has a stored 201'));
    expect(absent).toMatchObject(refusal('no such key'));
    const answers = [await retry('/payments', 'idle'), await binary(), await retry('/payments', 'done')];
    expect(answers.map(({ json: body }) => body.replayed)).toEqual([false, false, true]);
  });

  test('resolve stores a response as typed, and only one that the app can decrypt', async () => {
    const resolve = [
      'resolve',
      'acme',
      'acted',
      '--status',
      '201',
      '--header',
      'Location: /refunds/7',
      '--body',
    ];
    const body = '{"id":9007199254740993}';
    expect(
      await Promise.all([
        run([...resolve, body], { ENCRYPTION_KEYS: newSecret() }),
        run([...resolve, '{id:7}']),
      ]),
    ).toMatchObject([refusal("Set ENCRYPTION_KEYS to the app's keys"), refusal('--body is not JSON')]);
    await json(...resolve, body);
    expect(await retry('/payments', 'acted')).toMatchObject({
      status: 201,
      headers: { location: '/refunds/7', 'idempotent-replayed': 'true' },
      text: expect.stringContaining('"id":9007199254740993'),
    });
    expect(await run([...resolve, '{}'])).toMatchObject(refusal('it has a stored response already'));
  });

  test('a running key is freed only by force, and can be cut off', async () => {
    const [forced, hung] = [
      await app.midHandler(instance, callOf('/payments', 'forced'), 'paid'),
      await app.midHandler(instance, callOf('/payments', 'hung'), 'paid'),
    ];
    expect(await run(['free', 'acme', 'forced'])).toMatchObject(
      refusal(`:${instance.life.child.pid}, is alive and holds the lease. Wait, or add --force.`),
    );
    const [, { cut_off }] = await Promise.all([
      json('free', 'acme', 'forced', '--force'),
      json('cut-off', 'acme', 'hung'),
    ]);
    expect(cut_off.state).toBe('unknown');
    for (const { exchange } of [forced, hung]) expect((await exchange).response?.status).toBe(500);
    expect((await retry('/payments', 'forced')).status).toBe(201);
    expect((await retry('/payments', 'hung')).json.code).toBe('idempotency_outcome_unknown');
  });

  test('list needs no right but to read', async () => {
    const { name, url, query } = app.database;
    await query(`CREATE USER ${name}@localhost`);
    await query(`GRANT SELECT ON ${name}.* TO ${name}@localhost`);
    const DATABASE_URL = url.replace('//root', `//${name}`);
    expect(DATABASE_URL).not.toBe(url);
    const { code, stdout } = await run(['list'], { DATABASE_URL }).finally(() =>
      query(`DROP USER ${name}@localhost`),
    );
    expect([code, stdout]).toEqual([0, expect.stringContaining('failed')]);
    expect((await tables()).filter((table) => !table.startsWith('shop_'))).toEqual(['orders']);
  });
});
