import { migration } from '../../shared/mysql/migrate.js';

/** Each statement commits by itself, so a charge waits for one range at most. */
const RANGE_ENTRIES = 2000;

/** Version 0.1 kept the keys of `onceover bulk` in the ledger, and an identifier can be found from such a key. */
export const RemoveBulkKeys = migration(
  'remove_bulk_keys_1798848000015',
  async (runner) => {
    const accounts = await runner.manager.query<{ id: number; entries: unknown }[]>(
      'SELECT id, entries FROM accounts',
    );
    for (const { id, entries } of accounts) {
      for (let from = 0; from < Number(entries); from += RANGE_ENTRIES) {
        await runner.query(
          `UPDATE ledger FORCE INDEX (PRIMARY) SET idempotency_key=NULL
          WHERE account_id=? AND number>? AND number<=? AND idempotency_key LIKE 'bulk-%'
            AND CONVERT(idempotency_key USING latin1) REGEXP '^bulk-[A-Za-z0-9_-]{43}$'`,
          [id, from, from + RANGE_ENTRIES],
        );
      }
    }
  },
  // The keys are gone for good, and the schema has not changed.
  async () => {},
);
