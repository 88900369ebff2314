import type { MigrationInterface, QueryRunner } from 'typeorm';

/** Each statement commits by itself, so a charge waits for one range at most. */
const RANGE_ENTRIES = 2000;

/** Version 0.1 kept the keys of `onceover bulk` in the ledger, and an identifier can be found from such a key. */
export class RemoveBulkKeys implements MigrationInterface {
  readonly name = 'remove_bulk_keys_1798848000015';

  async up(runner: QueryRunner): Promise<void> {
    const accounts = (await runner.query('SELECT id, entries FROM accounts')) as {
      id: number;
      entries: unknown;
    }[];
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
  }

  /** The keys are gone for good, and the schema has not changed. */
  async down(): Promise<void> {}
}
