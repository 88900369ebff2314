import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readSync, rmSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { isatty } from 'node:tty';

const CONDA_PACKAGE = 'mysql-server=8.4';
const DEBIAN_PACKAGE = 'mariadb-server-core';
const SYSTEM_FOLDERS = ['/usr/sbin', '/usr/local/sbin', '/usr/libexec'];

/** The path of a `mysqld` or `mariadbd`. Installs one when the machine has none. */
export function findServer(systemFolders = SYSTEM_FOLDERS): string {
  const chosen = process.env.ONCEOVER_MYSQLD;
  if (chosen && !existsSync(chosen))
    throw new Error(`ONCEOVER_MYSQLD names ${chosen}, which does not exist.`);
  if (chosen) return resolve(chosen);
  const installed = () =>
    which(['mariadbd', 'mysqld'], [...systemFolders, join(cachedServerFolder(), 'bin')]);
  for (const install of [installWithConda, installWithApt]) if (!installed()) install();
  const server = installed();
  if (server) return server;
  throw new Error(
    `No MySQL server is installed, and none could be installed for you. Run this, then try again:\n\n` +
      `  ${manualCommand()}\n\nOr set ONCEOVER_MYSQLD to the path of a mysqld or mariadbd.`,
  );
}

function which(names: string[], moreFolders: string[] = []): string | undefined {
  return [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), ...moreFolders]
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .find((path) => existsSync(path));
}

function cachedServerFolder(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'onceover', 'mysql');
}

function installWithConda(): void {
  const conda = which(['micromamba', 'mamba', 'conda']);
  if (!conda) return;
  const link = cachedServerFolder();
  console.error(`No MySQL server found. Installing ${CONDA_PACKAGE} from conda-forge into ${link}.`);
  mkdirSync(dirname(link), { recursive: true });
  // A conda environment cannot be moved, so a link to it is made once it is complete.
  const attempt = mkdtempSync(`${link}-`);
  const prefix = join(attempt, 'env');
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  const installed = run([conda, 'create', '--yes', '--quiet', '--prefix', prefix, ...channel, CONDA_PACKAGE]);
  if (installed && !existsSync(link)) {
    rmSync(link, { force: true });
    symlinkSync(prefix, link);
  } else {
    rmSync(attempt, { recursive: true, force: true });
  }
}

function installWithApt(): void {
  if (!which(['apt-get'])) return;
  const isRoot = process.getuid?.() === 0;
  const question = `No MySQL server found. Install ${DEBIAN_PACKAGE} with "sudo apt-get"? It starts no service.`;
  if (isRoot)
    console.error(`No MySQL server found. Installing ${DEBIAN_PACKAGE} with apt-get. It starts no service.`);
  else if (!which(['sudo']) || !confirm(question)) return;
  const apt = [...(isRoot ? [] : ['sudo']), 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq'];
  run([...apt, 'update']);
  run([...apt, 'install', '--no-remove', '--no-install-recommends', DEBIAN_PACKAGE]);
}

/** With no terminal there is nobody to ask, so the answer is no. */
function confirm(question: string): boolean {
  if (!isatty(0) || !isatty(2)) return false;
  process.stderr.write(`${question} [y/N] `);
  const answer = Buffer.alloc(256);
  return /^y(es)?$/i.test(answer.toString('utf8', 0, readSync(0, answer)).trim());
}

function manualCommand(): string {
  if (process.platform === 'darwin') return 'brew install mysql';
  if (which(['dnf'])) return 'sudo dnf install mysql-server';
  return `sudo apt-get install --no-install-recommends ${DEBIAN_PACKAGE}`;
}

function run(command: string[]): boolean {
  return spawnSync('env', command, { stdio: ['ignore', 2, 2] }).status === 0;
}
