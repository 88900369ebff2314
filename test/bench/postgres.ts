import { randomUUID } from 'node:crypto';
import { chownSync, cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fromDebian, install } from '../support/install.js';
import { freePort } from '../support/ports.js';
import { startProgram } from '../support/program.js';
import type { Rig } from './rig.js';

/** As much memory and log as MySQL has. Durability is the default: the log is synced at each commit. */
const SETTINGS = [
  'shared_buffers=4GB',
  'max_wal_size=2GB',
  'listen_addresses=127.0.0.1',
  'unix_socket_directories=',
];

const PROGRAMS = `$(apt-cache depends postgresql | awk '/Depends: postgresql-/ { print $2; sub("-", "-client-", $2); print $2 }')`;
const LIBRARIES = `$(apt-get --simulate --no-install-recommends install postgresql | awk '/^Inst lib/ { print $2 }')`;

const NOBODY = { uid: 65_534, gid: 65_534 };

/** Debian's PostgreSQL, on loopback. */
export async function startPostgres(rig: Rig) {
  const folder = mkdtempSync(join(tmpdir(), 'onceover-postgres-'));
  rig.defer(() => rmSync(folder, { recursive: true }));
  // It refuses to run as root, and another user cannot enter root's cache, so it runs from a copy.
  cpSync(await install('servers/postgresql', fromDebian(`${PROGRAMS} ${LIBRARIES}`)), folder, {
    recursive: true,
    verbatimSymlinks: true,
  });
  const isRoot = process.getuid?.() === 0;
  if (isRoot) chownSync(folder, NOBODY.uid, NOBODY.gid);
  const options = { cwd: folder, ...(isRoot && NOBODY) };
  const launcher =
    'PATH=$(echo "$PWD"/usr/lib/postgresql/*/bin):$PATH LD_LIBRARY_PATH=$(echo "$PWD"/usr/lib/*-linux-gnu) exec env "$@" 2>&1';
  const start = (...command: string[]) => startProgram(['sh', '-c', launcher, 'sh', ...command], options);
  const run = async (...command: string[]) => {
    const { code, stdout } = await start(...command).exited;
    if (code !== 0) throw new Error(`${command[0]} failed:\n${stdout}`);
    return stdout.trim();
  };

  const [port, password] = [await freePort(), randomUUID()];
  writeFileSync(join(folder, 'password'), password);
  await run(
    'initdb',
    '--pgdata=data',
    '--username=bench',
    '--pwfile=password',
    '--auth=scram-sha-256',
    '--encoding=UTF8',
    '--no-sync',
  );
  const flags = [...SETTINGS, `port=${port}`].map((setting) => `--${setting}`);
  const server = start('postgres', '-D', 'data', ...flags);
  rig.defer(() => server.stop('SIGQUIT'));
  await server.waitFor(/ready to accept/);
  console.log(await run('postgres', '--version'));

  const urlOf = (name: string) => `postgres://bench:${password}@127.0.0.1:${port}/${name}`;
  const query = (name: string, sql: string) =>
    run('psql', '--no-psqlrc', '--no-align', '--tuples-only', '--command', sql, urlOf(name));
  let databases = 0;
  return {
    async database() {
      const name = `bench_${++databases}`;
      await query('postgres', `CREATE DATABASE ${name}`);
      return {
        url: urlOf(name),
        countOf: async (rows: string) => Number(await query(name, `SELECT COUNT(*) FROM ${rows}`)),
      };
    },
  };
}
