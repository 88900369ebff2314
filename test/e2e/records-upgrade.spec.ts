import { deriveKey } from '../../src/client/index.js';
import { Auditor } from '../../src/service/admin/audit/auditor.js';
import { avoidMidnight } from '../support/midnight.js';
import { createDatabase } from '../support/mysql.js';
import { LAST_RELEASE, startReleased } from '../support/released.js';
import { apiCaller, productsFile, startService } from '../support/service.js';
import { startVendor } from '../support/vendor.js';
import { order, twoProducts } from './harness.js';

test('the last release serves beside this one, and its calls are found by id and counted in usage', async () => {
  await avoidMidnight();
  const database = await createDatabase();
  const vendor = await startVendor(({ identifier }) => ({
    verdict: identifier === 'vague' ? 'unknown' : 'valid',
  }));
  const env = { DATABASE_URL: database.url, PORT: '0', PRODUCTS_FILE: productsFile(twoProducts(vendor.url)) };
  const command = (...args) => startReleased(args, env, LAST_RELEASE);
  const { api_key } = JSON.parse(
    (await command('account', 'create', 'data', '--credit', '50', '--json').exited).stdout,
  );
  const released = command('serve');
  let service;
  try {
    const old = apiCaller((await released.waitFor(/http:\/\/127\.0\.0\.1:\d+/))[0], api_key);
    const calls = [
      (await old.verify(order('plain'), 'plain')).json,
      (await old.verify(order('vague'), 'vague')).json,
      (await old.verify(order('row'), `bulk-v2-${deriveKey('row')}`)).json,
    ];

    service = await startService(database, env);
    const current = apiCaller(service.url, api_key);
    for (const call of calls)
      expect((await current.get(`/v1/verifications/${call.id}`)).json).toEqual({ ...call, replayed: true });
    for (const [index, [writer, reader]] of [
      [old, current],
      [current, old],
    ].entries()) {
      const { json } = await writer.verify(order(`during ${index}`), `k${index}`);
      expect((await reader.verify(order(`during ${index}`), `k${index}`)).json).toEqual({
        ...json,
        replayed: true,
      });
      expect((await reader.verify(order(`during ${index}`))).json.results).toEqual([
        { ...json.results[0], cached: true },
      ]);
    }

    const { keys, ...usage } = (await current.get('/v1/usage')).json;
    expect(keys).toMatchObject([
      { api_key_id: '1', calls: 2 },
      { api_key_id: null, calls: 4, spend: '0.04' },
    ]);
    expect((await old.get('/v1/usage')).json).toEqual(usage);
    expect((await service.app.get(Auditor).audit()).problems).toEqual([]);
  } finally {
    await Promise.all([released.stop(), vendor.close(), service?.close()]);
    await database.drop();
  }
}, 120_000);
