import type { QueryRunner } from 'typeorm';
import { isMissingTable } from '../../shared/mysql/errors.js';

/**
 * The columns that each table has had since it was created. The tables' names are common ones, and a migration
 * may have been cut off before it was recorded, so only the columns tell ours from an app's. The library's
 * tables have a prefix, and need no entry.
 */
export const ORIGINAL_COLUMNS: Record<string, string> = {
  accounts: 'id name suspended rate_limit rate_debt_ns balance held entries created_at',
  api_keys: 'id account_id hash hint created_at revoked_at',
  holds: 'account_id execution_id amount expires_at',
  ledger:
    'account_id number kind amount balance_after reference product cached idempotency_key kept_until created_at',
  daily_usage: 'account_id day product calls cache_hits charged refunded',
  daily_key_usage: 'account_id day api_key_id calls cache_hits charged refunded',
  call_notes: 'account_id execution_id idempotency_key vendors expires_at',
  daily_vendor_calls: 'account_id day vendor product outcome calls',
  ledger_currency: 'id code',
  operator_log: 'number id created_at actor action account_id details',
  daily_replays: 'day process_id replays saved',
  call_replays: 'execution_id process_id replays batch last_at expires_at',
};

/** The rows of a statement that reads one table, or `undefined` if there is no such table. */
export async function queryIfExists<Row>(runner: QueryRunner, statement: string): Promise<Row[] | undefined> {
  try {
    return (await runner.query(statement)) as Row[];
  } catch (error) {
    if (isMissingTable(error)) return undefined;
    throw error;
  }
}

export async function refuseForeignTables(runner: QueryRunner): Promise<void> {
  const foreign: string[] = [];
  for (const [table, expected] of Object.entries(ORIGINAL_COLUMNS)) {
    const columns = await queryIfExists<{ Field: string }>(runner, `SHOW COLUMNS FROM ${table}`);
    if (columns && !expected.split(' ').every((name) => columns.some(({ Field }) => Field === name))) {
      foreign.push(table);
    }
  }
  if (foreign.length === 0) return;
  throw new Error(
    `it has tables that are not Onceover's, under names that Onceover needs: ${foreign.join(', ')}. ` +
      'Nothing was changed. Give the service a database of its own.',
  );
}
