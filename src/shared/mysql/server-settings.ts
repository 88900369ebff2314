import type { Database } from './database.js';
import { sql } from './sql.js';

export interface ServerSettings {
  /** What is set so that a crash of the machine can lose a commit which was acknowledged. */
  undurable: string[];
  /** MariaDB can refuse to write a row that has changed since the transaction's snapshot. */
  hasSnapshotIsolation: boolean;
}

export async function readServerSettings(database: Database): Promise<ServerSettings> {
  const rows = await database.rows<{ Variable_name: unknown; Value: unknown }>(sql`
    SHOW GLOBAL VARIABLES WHERE Variable_name IN
      ('innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'innodb_snapshot_isolation')`);
  const values = new Map(rows.map((row) => [String(row.Variable_name), String(row.Value)]));
  const mustBeOne = ['innodb_flush_log_at_trx_commit'];
  if (values.get('log_bin') === 'ON') mustBeOne.push('sync_binlog');
  return {
    undurable: mustBeOne
      .filter((name) => (values.get(name) ?? '1') !== '1')
      .map((name) => `${name} is ${values.get(name)}`),
    hasSnapshotIsolation: values.has('innodb_snapshot_isolation'),
  };
}
