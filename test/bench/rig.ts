import { readFileSync } from 'node:fs';
import { createDatabase, startMysql, type TestDatabase } from '../support/mysql.js';
import { freePort } from '../support/ports.js';
import { startServer } from '../support/process.js';

export type Rig = Awaited<ReturnType<typeof startRig>>;
export type Server = Awaited<ReturnType<Rig['server']>>;

export interface RigOptions {
  rounds: number;
  seconds: number;
  /** Where each server writes a CPU profile as it stops. */
  profile?: string;
}

/** Memory as on a small server. Durability is MySQL's default: redo log and binary log synced at each commit. */
const MYSQL_ARGS = ['--innodb-buffer-pool-size=4G', '--loose-innodb-redo-log-capacity=2G'];

export function peakMemoryMb(pid: number): number {
  return memoryMb(pid, 'VmHWM');
}

export function memoryMb(pid: number, field = 'VmRSS'): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)?.[1]) * 1024) / 1e6;
}

export function cpuMs(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10;
}

/** Data and indexes, as InnoDB has laid them out. */
export async function bytesPerRow(database: TestDatabase, table: string): Promise<number> {
  await database.query(`ANALYZE TABLE ${table}`);
  const [row] = await database.query(
    `SELECT (data_length + index_length) / (SELECT COUNT(*) FROM ${table}) bytes
     FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?`,
    [table],
  );
  return Number(row!.bytes);
}

/** `rows` is what follows FROM. */
export async function countOf(database: TestDatabase, rows: string): Promise<number> {
  const [row] = await database.query(`SELECT COUNT(*) n FROM ${rows}`);
  return Number(row!.n);
}

/** A MySQL of its own for one suite, reached over TCP as Redis is, and all that the suite starts. */
export async function startRig(options: RigOptions, mysqlArgs: string[] = []) {
  const port = await freePort();
  const mysql = await startMysql({ args: [`--port=${port}`, ...MYSQL_ARGS, ...mysqlArgs] });
  const admin = await createDatabase(mysql);
  const cleanUps: (() => unknown)[] = [() => mysql.stop('SIGKILL'), () => admin.drop()];
  await admin.query(`CREATE USER bench@'127.0.0.1' IDENTIFIED BY 'bench'`);
  await admin.query(`GRANT ALL ON *.* TO bench@'127.0.0.1'`);

  return {
    ...options,
    mysqlPid: mysql.pid!,
    defer: (cleanUp: () => unknown) => void cleanUps.push(cleanUp),

    async database(): Promise<TestDatabase> {
      const database = await createDatabase(mysql);
      cleanUps.push(database.drop);
      return { ...database, url: `mysql://bench:bench@127.0.0.1:${port}/${database.name}` };
    },

    async server(file: string, env: Record<string, string>, args: string[] = []) {
      const profile = options.profile ? ['--cpu-prof', `--cpu-prof-dir=${options.profile}`] : [];
      const server = await startServer(file, args, env, profile);
      cleanUps.push(() => server.stop());
      return { url: server.url, pid: server.child.pid!, stop: () => server.stop() };
    },

    /** Every transaction that writes passes through the binary log's cache once. */
    async counters() {
      const rows = await admin.query<{ Variable_name: string; Value: string }>(
        `SHOW GLOBAL STATUS WHERE Variable_name IN ('Questions', 'Binlog_cache_use', 'Innodb_pages_read', 'Innodb_pages_written')`,
      );
      const read = (name: string) => Number(rows.find((row) => row.Variable_name === name)!.Value);
      return {
        statements: read('Questions'),
        commits: read('Binlog_cache_use'),
        pageReads: read('Innodb_pages_read'),
        pageWrites: read('Innodb_pages_written'),
      };
    },

    async close(): Promise<void> {
      for (const cleanUp of cleanUps.toReversed()) await cleanUp();
    },
  };
}
