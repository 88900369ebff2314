import type { Database } from './database.js';
import { sql } from './sql.js';

/**
 * Warns if a crash of the machine can lose a commit that was acknowledged. With `hasSnapshotIsolation`, MariaDB can
 * refuse to write a row that has changed since the transaction's snapshot.
 */
export async function checkServerSettings(database: Database): Promise<{ hasSnapshotIsolation: boolean }> {
  const rows = await database.rows<{ Variable_name: unknown; Value: unknown }>(sql`
    SHOW GLOBAL VARIABLES WHERE Variable_name IN
      ('innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'innodb_snapshot_isolation')`);
  const values = new Map(rows.map((row) => [String(row.Variable_name), String(row.Value)]));
  const mustBeOne = ['innodb_flush_log_at_trx_commit'];
  if (values.get('log_bin') === 'ON') mustBeOne.push('sync_binlog');
  const undurable = mustBeOne
    .filter((name) => (values.get(name) ?? '1') !== '1')
    .map((name) => `${name} is ${values.get(name)}`);
  if (undurable.length > 0)
    database.log.warn(
      `MySQL may lose commits in a crash, and their keys would then run again: ${undurable.join(' and ')}, not 1`,
    );
  return { hasSnapshotIsolation: values.has('innodb_snapshot_isolation') };
}
