import { fundsOfAccounts } from '../../src/service/admin/low-funds.js';
import { Database } from '../../src/shared/mysql/database.js';
import { startConsoleRig } from '../support/console.js';

test('an account is low with under a week left at its recent spend', async () => {
  const rig = await startConsoleRig();
  try {
    const service = await rig.start();
    await rig.addAccounts(600);
    await rig.database.query('UPDATE accounts SET balance=IF(id=4,0,60), suspended=(id=5)');
    // Account, days ago, charged, refunded.
    for (const usage of [
      [1, 0, 30, 10],
      [2, 6, 20, 0],
      [3, 7, 900, 0],
      [5, 0, 60, 0],
      [600, 0, 10, 0],
    ]) {
      await rig.database.query(
        `INSERT INTO daily_usage VALUES (?, UTC_DATE()-INTERVAL ? DAY, 'standing', 1, 0, ?, ?)`,
        usage,
      );
    }
    const funds = await fundsOfAccounts(service.app.get(Database));
    expect(funds).toHaveLength(600);
    expect(funds.filter(({ low }) => low).map(({ id, daysLeft }) => [id, daysLeft])).toEqual([
      [1, 3],
      [4, 0],
      [600, 6],
    ]);
    expect(funds[1]!.daysLeft).toBeGreaterThanOrEqual(18);
    expect(funds[1]!.daysLeft).toBeLessThanOrEqual(21);
    expect(funds[2]!.daysLeft).toBeNull();
  } finally {
    await rig.close();
  }
});
