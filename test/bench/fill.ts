import type { TestDatabase } from '../support/mysql.js';

const CHUNK = 10_000;

/** Makes the table `numbers`, whose column `n` runs from 0 to 9,999. */
export async function createNumbers(database: TestDatabase): Promise<void> {
  const digits = `(${Array.from({ length: 10 }, (_, digit) => `SELECT ${digit} d`).join(' UNION ')})`;
  await database.query(`
    CREATE TABLE IF NOT EXISTS numbers (n INT PRIMARY KEY)
    SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d n FROM ${digits} a, ${digits} b, ${digits} c, ${digits} e`);
}

/**
 * Copies a key that a real call has stored, under random keys claimed over the last day. `changes` gives SQL for
 * other columns, in which `i` counts the copies.
 */
export async function copyKey(database: TestDatabase, count: number, changes: Record<string, string> = {}) {
  await createNumbers(database);
  await database.query('CREATE TABLE IF NOT EXISTS model_key SELECT * FROM onceover_keys LIMIT 1');
  const [model] = await database.query('SELECT * FROM model_key');
  const earlier = (column: string) =>
    `${column} - INTERVAL 86400000000 * (1 - i / ${count + 1}e0) MICROSECOND`;
  const values = {
    ...Object.fromEntries(Object.keys(model!).map((column) => [column, column])),
    idempotency_key: 'LOWER(HEX(RANDOM_BYTES(18)))',
    execution_id: 'RANDOM_BYTES(16)',
    created_at: earlier('created_at'),
    lease_until: earlier('lease_until'),
    expires_at: earlier('expires_at'),
    ...changes,
  };
  for (let first = 0; first < count; first += CHUNK) {
    await database.query(`
      INSERT INTO onceover_keys (${Object.keys(values).join()}) SELECT ${Object.values(values).join()}
      FROM model_key, (SELECT n + ${first} i FROM numbers WHERE n < ${count - first}) copies`);
  }
}
