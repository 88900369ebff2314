import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import {
  appendFile,
  chmod,
  lstat,
  mkdir,
  readdir,
  readFile,
  realpath,
  rename,
  rm,
  writeFile,
} from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { socketFolderFor } from './address.js';
import { findServer } from './find-server.js';

const SERVER_PATH_FILE = 'server-path';

/** The servers refuse to run as root unless told to. */
export const USER_ARGS = process.getuid?.() === 0 ? ['--user=root'] : [];

/** The server has no password: these permissions are what keeps other users out. */
async function makePrivate(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  if ((await lstat(folder)).uid !== process.getuid?.()) throw new Error(`${folder} belongs to another user.`);
  await chmod(folder, 0o700);
}

/** Makes `folder` private and hides it from git, unless it holds files that are not ours. */
export async function prepareFolder(folder: string): Promise<void> {
  const names = await readdir(folder).catch((): string[] => []);
  if (names.length > 0 && !names.includes(SERVER_PATH_FILE)) {
    throw new Error(`${folder} holds other files. Name a new or empty folder for the database.`);
  }
  await makePrivate(folder);
  await appendFile(join(folder, SERVER_PATH_FILE), '');
  await writeFile(join(folder, '.gitignore'), '*\n');
}

/** Returns a function that unlocks the folder. The lock is a listening socket, which stops answering however its owner dies. */
export async function lock(folder: string): Promise<() => Promise<void>> {
  const socketFolder = socketFolderFor(folder);
  await makePrivate(socketFolder);
  const path = join(socketFolder, 'owner.sock');
  const probe = connect(path);
  const taken = await once(probe, 'connect').then(Boolean, () => false);
  probe.destroy();
  if (taken) throw new Error(`Another onceover process is using the database in ${folder}. Stop it first.`);
  await rm(path, { force: true });
  const owner = createServer((socket) => socket.destroy()).listen(path);
  await once(owner, 'listening');
  owner.unref();
  return async () => {
    owner.close();
    if (socketFolder !== folder) await rm(socketFolder, { recursive: true, force: true });
  };
}

/** Creates `folder`/data unless it is there, and returns the server that can open it. */
export async function initialise(folder: string): Promise<string> {
  const data = join(folder, 'data');
  const serverPathFile = join(folder, SERVER_PATH_FILE);
  if (existsSync(data)) {
    // MySQL and MariaDB cannot read each other's files, so a server installed later must not take over.
    const original = await readFile(serverPathFile, 'utf8');
    return existsSync(original) ? original : findServer();
  }
  const server = findServer();
  const draft = `${data}.new`;
  await rm(draft, { recursive: true, force: true });
  await mkdir(draft);
  const run = (args: string[], input?: string) =>
    execFileSync(server, ['--no-defaults', ...args], { input, stdio: 'pipe' });
  const args = [`--datadir=${draft}`, ...USER_ARGS];
  if (run(['--version']).includes('MariaDB'))
    run([...args, '--bootstrap'], await mariadbSystemTables(server));
  else run([...args, '--initialize-insecure']);
  await writeFile(serverPathFile, server);
  await rename(draft, data);
  return server;
}

/** MariaDB's own installer cannot run without the client tools, which Debian's server package leaves out. */
async function mariadbSystemTables(server: string): Promise<string> {
  const share = join(await realpath(server), '../../share');
  const prefix = ['mysql/mysql', 'mariadb/mariadb', 'mariadb/mysql', 'mysql/mariadb', 'mariadb', 'mysql']
    .map((name) => join(share, name))
    .find((path) => existsSync(`${path}_system_tables.sql`));
  if (!prefix) throw new Error(`Cannot find MariaDB's system tables in ${share}.`);
  const parts = ['system_tables', 'performance_tables', 'system_tables_data'];
  const scripts = await Promise.all(parts.map((part) => readFile(`${prefix}_${part}.sql`, 'utf8')));
  return ['CREATE DATABASE IF NOT EXISTS mysql;', 'USE mysql;', ...scripts].join('\n');
}
