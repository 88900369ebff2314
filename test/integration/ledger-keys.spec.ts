import { DataSource } from 'typeorm';
import { RemoveBulkKeys } from '../../src/service/billing/billing.migrations.js';
import { removeLedgerKeys } from '../../src/service/billing/ledger-keys.js';
import { Database } from '../../src/shared/mysql/database.js';
import { createDatabase } from '../support/mysql.js';
import { startService } from '../support/service.js';

/** More than one statement's worth, for each of two accounts. */
const ENTRIES = 12_000;

test.each([
  [
    'the migration',
    (app) => app.get(DataSource).transaction(({ queryRunner }) => new RemoveBulkKeys().up(queryRunner)),
  ],
  ['erasing', (app) => removeLedgerKeys(app.get(Database), (_, key) => /^bulk-.{43}$/.test(key))],
])('%s finds every key of bulk in a long ledger, and no other', async (_, remove) => {
  const database = await createDatabase();
  const service = await startService(database);
  try {
    for (const name of ['one', 'two']) await service.createAccount({ name, credit: '0' });
    await database.query(`
      INSERT INTO ledger (account_id, number, kind, amount, balance_after, reference, product, cached, idempotency_key, created_at)
      WITH RECURSIVE small (n) AS (SELECT 0 UNION ALL SELECT n+1 FROM small WHERE n<399),
        numbers AS (SELECT a.n*400+b.n+1 n FROM small a, small b WHERE a.n<${ENTRIES / 400})
      SELECT id, n, 'charge', 0, 0, n, 'a', 0, CONCAT(ELT(n%4+1, 'bulk-', 'bulk-', 'BULK-', 'bulk-_'), LPAD(n, 43, '-')), NOW()
      FROM accounts, numbers`);
    await database.query('UPDATE accounts SET entries=?', [ENTRIES]);
    await remove(service.app);
    const groups = await database.query(
      'SELECT number%4<2 bulk, COUNT(*) entries, COUNT(idempotency_key) kept FROM ledger GROUP BY bulk ORDER BY bulk',
    );
    expect(groups).toEqual([
      { bulk: 0, entries: ENTRIES, kept: ENTRIES },
      { bulk: 1, entries: ENTRIES, kept: 0 },
    ]);
  } finally {
    await service.close();
    await database.drop();
  }
});
