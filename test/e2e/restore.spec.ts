import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/build.js';
import { eventually } from '../support/library-app.js';
import { apiCaller } from '../support/service.js';
import { ADMIN_TOKEN, adminCaller } from './admin-caller.js';
import { order, twoProducts, useService } from './harness.js';

const world = useService(twoProducts, { ADMIN_TOKEN });
const PERSON = 'ana.souza@example.com';

/** Copies every table, and resolves to a function that puts the copies back. */
async function backUp(): Promise<() => Promise<void>> {
  const { database } = world;
  const tables = (await database.query('SHOW TABLES'))
    .flatMap(Object.values)
    .sort((a, b) => a.localeCompare(b));
  for (const table of tables) await database.query(`CREATE TABLE copy_${table} AS SELECT * FROM ${table}`);
  return async () => {
    for (const table of tables.toReversed()) await database.query(`DELETE FROM ${table}`);
    for (const table of tables) await database.query(`INSERT INTO ${table} SELECT * FROM copy_${table}`);
    await database.query(`DROP TABLE ${tables.map((table) => `copy_${table}`).join()}`);
  };
}

function saved(bytes: Buffer | string): string {
  const path = join(scratchFolder('log'), 'log.json');
  writeFileSync(path, bytes);
  return path;
}

test('after a restore, the exported log brings back every later action, once', async () => {
  const admin = adminCaller(world.one);
  const account = await world.account({ credit: '1' });
  const path = `/accounts/${account.id}`;
  await account.verify(order(PERSON), 'erased');
  await account.verify(order('kept'), 'kept');
  // Only its key in the ledger, and its cached result, still tell of this call.
  await account.verify(order(PERSON, 'b'), `welcome-${PERSON}`);
  await world.database.query("UPDATE ledger SET kept_until='2020-01-01' WHERE product='b'");
  await world.database.query("DELETE FROM onceover_keys WHERE idempotency_key LIKE 'welcome%'");
  const restore = await backUp();

  await world.json('erase', PERSON);
  const rotated = (await admin.post('/keys/rotate', { key: account.apiKey })).json;
  await admin.post(`${path}/top-ups`, { amount: '100', reference: 'INV-2' });
  await admin.post(`${path}/adjustments`, { amount: '-90', reason: 'It was 10' });
  await admin.post(`${path}/refunds`, { call: 'kept' });
  const late = (await admin.post('/accounts', { name: 'late', credit: '3' })).json;
  await admin.call('PATCH', '/accounts/late', { suspended: true });
  const standing = async () =>
    (await admin.get('/accounts')).json.accounts.map(({ created_at: _, ...rest }) => rest);
  const accounts = await standing();
  const exported = (await world.run('log', '--json')).stdout;
  for (const trace of [PERSON, createHash('sha256').update(PERSON).digest('hex'), rotated.api_key])
    expect(exported).not.toContain(trace);
  const actors = JSON.parse(exported).entries.map(({ actor }) => actor.split(' ')[0]);
  expect(new Set(actors)).toEqual(new Set(['start', 'test', 'command', 'api']));

  await restore();
  expect(await world.database.query('SELECT 1 FROM onceover_results')).toHaveLength(3);
  // As PowerShell saves it.
  const file = saved(Buffer.from(`\ufeff${exported}\r\n`, 'utf16le'));
  expect(await world.json('reapply', file)).toEqual({ applied: 11, present: 5, failed: [] });
  expect(await world.json('reapply', file, file)).toEqual({ applied: 0, present: 16, failed: [] });

  expect(await standing()).toEqual(accounts);
  const caller = apiCaller(world.two.url, rotated.api_key);
  expect((await caller.verify(order(PERSON), 'erased')).status).toBe(410);
  expect((await caller.verify(order('kept'), 'kept')).json.replayed).toBe(true);
  expect((await caller.get('/v1/ledger')).text).not.toContain(PERSON);
  expect(await world.database.query('SELECT 1 FROM onceover_results')).toEqual([]);
  expect((await apiCaller(world.two.url, late.api_key).get('/v1/balance')).status).toBe(403);
  await eventually(async () => (await account.other.get('/v1/balance')).status === 401);
  expect(await world.problems()).toEqual([]);
});

test("nothing is applied to an account that has taken a lost one's id, or from a damaged file", async () => {
  const restore = await backUp();
  const lost = await world.account({ name: 'lost' });
  const exported = (await adminCaller(world.one).get('/log')).text;
  await restore();
  await world.database.query(
    "INSERT INTO accounts (id, name, rate_limit, created_at) VALUES (?, 'newer', 1, NOW())",
    [lost.id],
  );

  const [result, damaged] = await Promise.all([
    world.run('reapply', saved(exported)),
    world.run('reapply', saved(exported.replace('"amount":"100"', '"amount":"1e2"'))),
  ]);
  expect(result).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Not applied: top_up[^]*Applied 0 actions/),
  });
  expect(damaged).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/nothing was applied: entry \d+ has no valid "amount"/),
  });
  expect(await world.database.query('SELECT 1 FROM api_keys WHERE account_id=?', [lost.id])).toEqual([]);
});

test('a refund of a call that the backup lacks, or a revocation of a key that it lacks, is named as not applied', async () => {
  const admin = adminCaller(world.one);
  const account = await world.account();
  const restore = await backUp();
  const { entries: before } = (await admin.get('/log')).json;
  await account.verify(order('lost'), 'lost');
  await admin.post(`/accounts/${account.id}/refunds`, { call: 'lost' });
  await admin.post(`/accounts/${account.id}/keys`, { name: 'ci', test: true });
  await admin.post('/keys/revoke', { key: (await admin.post(`/accounts/${account.id}/keys`)).json.id });
  const [refund, named, _missing, revocation] = (await admin.get('/log')).json.entries.slice(before.length);
  await restore();

  const { code, stdout } = await world.run(
    'reapply',
    saved(JSON.stringify({ entries: [refund, named, revocation] })),
    '--json',
  );
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    { applied: 1, failed: [{ id: refund.id }, { id: revocation.id }] },
  ]);
  expect((await admin.get('/log')).json.entries).toHaveLength(before.length + 1);
  expect((await admin.get(`/accounts/${account.id}/keys`)).json.keys[1]).toMatchObject({
    name: 'ci',
    test: true,
  });
});
