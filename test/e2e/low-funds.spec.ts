import { fundsOfAccounts } from '../../src/service/admin/low-funds.js';
import { Catalog } from '../../src/service/catalog/index.js';
import { Database } from '../../src/shared/mysql/database.js';
import { startConsoleRig } from '../support/console.js';

test('an account is low with under a week left at its recent spend, or too little for any call', async () => {
  const rig = await startConsoleRig();
  try {
    const service = await rig.start();
    await rig.addAccounts(600);
    await rig.database.query(
      'UPDATE accounts SET balance=CASE id WHEN 4 THEN 0 WHEN 6 THEN 999 WHEN 7 THEN 1000 ELSE 60000 END, suspended=(id=5)',
    );
    // Account, days ago, charged, refunded.
    for (const usage of [
      [1, 0, 30, 10],
      [2, 6, 20, 0],
      [3, 7, 900, 0],
      [5, 0, 60, 0],
      [600, 0, 10, 0],
    ]) {
      await rig.database.query(
        `INSERT INTO daily_usage VALUES (?, UTC_DATE()-INTERVAL ? DAY, 'standing', 1, 0, ?*1000, ?*1000)`,
        usage,
      );
    }
    const funds = await fundsOfAccounts(service.app.get(Database), service.app.get(Catalog));
    expect(funds).toHaveLength(600);
    expect(funds.filter(({ low }) => low).map(({ id, daysLeft }) => [id, daysLeft])).toEqual([
      [1, 3],
      [4, 0],
      [6, 0],
      [600, 6],
    ]);
    expect(funds[1]!.daysLeft).toBeGreaterThanOrEqual(18);
    expect(funds[1]!.daysLeft).toBeLessThanOrEqual(21);
    expect(funds[2]!.daysLeft).toBeNull();
  } finally {
    await rig.close();
  }
});
