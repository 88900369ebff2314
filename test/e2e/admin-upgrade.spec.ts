import { Auditor } from '../../src/service/admin/audit/auditor.js';
import { avoidMidnight } from '../support/midnight.js';
import { createDatabase } from '../support/mysql.js';
import { onceover } from '../support/process.js';
import { startReleased } from '../support/released.js';
import { apiCaller, productsFile, startService } from '../support/service.js';
import { startVendor } from '../support/vendor.js';
import { ADMIN_TOKEN, adminCaller } from './admin-caller.js';
import { order, twoProducts, VALID } from './harness.js';

test('accounts that share a name migrate, and version 0.1 serves beside adjustments and counts', async () => {
  await avoidMidnight();
  const [database, vendor] = await Promise.all([createDatabase(), startVendor(VALID)]);
  const env = { DATABASE_URL: database.url, PORT: '0', PRODUCTS_FILE: productsFile(twoProducts(vendor.url)) };
  const create = async () =>
    JSON.parse(
      (await startReleased(['account', 'create', 'data', '--credit', '50', '--json'], env).exited).stdout,
    );
  const [{ id, api_key }] = [await create(), await create()];
  const released = startReleased(['serve'], env);
  let service;
  try {
    const old = apiCaller((await released.waitFor(/http:\/\/127\.0\.0\.1:\d+/))[0], api_key);
    await old.verify(order('before'));
    // A table that is rebuilt gets a new id, and would take minutes with millions of rows.
    const views = (await database.query('SHOW TABLES FROM information_schema')).flatMap(Object.values);
    const view = views.find((name) => /^INNODB_(SYS_)?TABLES$/.test(name));
    const ledgerId = () =>
      database.query(`SELECT space FROM information_schema.${view} WHERE name=?`, [
        `${database.name}/ledger`,
      ]);
    const before = await ledgerId();
    const relabelled = await onceover(['serve'], { ...env, CURRENCY: 'EUR' });
    expect([relabelled.code, relabelled.stdout + relabelled.stderr]).toEqual([
      1,
      expect.stringContaining('the ledger is in USD'),
    ]);
    expect([await ledgerId(), before.length]).toEqual([before, 1]);
    await database.query("DELETE FROM onceover_migrations WHERE name LIKE '%\\_17988480010__'");
    expect(await onceover(['migrate'], env)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('add_adjustments'),
    });

    service = await startService(database, { ...env, ADMIN_TOKEN });
    const admin = adminCaller(service);
    expect((await admin.post('/accounts', { name: 'data' })).json.code).toBe('name_in_use');
    expect((await admin.get('/accounts/data')).json.message).toContain('Give its id: 1, 2');
    await admin.post(`/accounts/${id}/adjustments`, { amount: '-10', reason: 'r' });
    await old.verify(order('during'));
    await apiCaller(service.url, api_key).verify(order('after'));

    expect((await old.get('/v1/ledger')).json.entries.map(({ amount }) => amount)).toEqual([
      '-0.01',
      '-0.01',
      '-10',
      '-0.01',
      '50',
    ]);
    expect((await admin.get('/usage')).json.rows).toMatchObject([
      { credited: '40', closing_balance: '39.97' },
      { credited: '50' },
    ]);
    expect((await admin.get('/vendor-calls')).json.rows).toMatchObject([{ outcome: 'settled', calls: 1 }]);
    expect((await service.app.get(Auditor).audit()).problems).toEqual([]);
  } finally {
    await Promise.all([released.stop(), vendor.close(), service?.close()]);
    await database.drop();
  }
}, 120_000);
