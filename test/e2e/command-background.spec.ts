import { setTimeout as sleep } from 'node:timers/promises';
import { operate } from '../../src/cli/operate.js';
import { SWEEP_INTERVAL_MS } from '../../src/shared/mysql/sweep.js';
import { useDatabase } from '../support/library-app.js';

const held = useDatabase();

test('a command that runs for a while neither looks for keys to report nor sweeps any', async () => {
  process.env.DATABASE_URL = held.database.url;
  await operate(
    async ({ idempotency }) => {
      await idempotency.run({ scope: 'acme', key: 'expired', retentionMs: 500 }, () => 1);
      await sleep(SWEEP_INTERVAL_MS + 500);
    },
    { createSchema: true },
  );
  expect(await held.database.query('SELECT 1 FROM onceover_watch_marks')).toEqual([]);
  expect(await held.database.query('SELECT 1 FROM onceover_keys')).toHaveLength(1);
});
