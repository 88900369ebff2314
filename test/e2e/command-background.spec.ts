import { setTimeout as sleep } from 'node:timers/promises';
import { operate } from '../../src/cli/operate.js';
import { SWEEP_INTERVAL_MS } from '../../src/shared/mysql/sweep.js';
import { useDatabase } from '../support/library-app.js';

const held = useDatabase();

test('a command that runs for a while neither looks for keys to report nor sweeps any', async () => {
  process.env.DATABASE_URL = held.database.url;
  await operate(
    async () => {
      await held.database.query(`
        INSERT INTO onceover_keys (scope, idempotency_key, fingerprint, execution_id, owner, state, resumable, created_at, lease_until, expires_at)
        VALUES ('acme', 'expired', '', '', '', 'completed', 0, '2020-01-01', '2020-01-01', '2020-01-02'),
          ('acme', 'abandoned', '', '', '', 'suspended', 1, '2020-01-01', '2020-01-01', '2999-01-01')`);
      await sleep(SWEEP_INTERVAL_MS + 500);
    },
    { createSchema: true },
  );
  expect(await held.database.query('SELECT status FROM onceover_keys')).toEqual([
    { status: null },
    { status: null },
  ]);
});
