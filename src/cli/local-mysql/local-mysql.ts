import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readFile, realpath, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection } from 'mysql2/promise';
import { socketPathFor, socketUrl } from './address.js';
import { prepareFolder, initialise, lock, USER_ARGS } from './folder.js';

const START_LIMIT_MS = 180_000;
const POLL_MS = 50;

export interface LocalMysqlOptions {
  /** Holds the data, the log and the socket. Created if it is missing. */
  folder: string;
  /** More server arguments. `--port=N` also opens that port on 127.0.0.1. */
  args?: string[];
}

/** A real MySQL or MariaDB server that only this user can reach, and that ends with this process. */
export class LocalMysql {
  readonly socketPath: string;
  readonly logPath: string;
  private readonly pidPath: string;
  private process?: ChildProcess;
  private unlock?: () => Promise<void>;
  /** Resolves when the server that was last started has ended, for whatever reason. */
  exited: Promise<unknown> = Promise.resolve();

  private constructor(
    readonly folder: string,
    private readonly args: string[],
  ) {
    this.socketPath = socketPathFor(folder);
    this.logPath = join(folder, 'mysql.log');
    this.pidPath = join(folder, 'mysql.pid');
  }

  static async start({ folder, args = [] }: LocalMysqlOptions): Promise<LocalMysql> {
    await prepareFolder(folder);
    const mysql = new LocalMysql(await realpath(folder), args);
    await mysql.restart();
    return mysql;
  }

  get pid(): number | undefined {
    return this.process?.pid;
  }

  url(database: string): string {
    return socketUrl(this.socketPath, database);
  }

  /** Creates the database if it is missing, and returns its URL. */
  async database(name: string): Promise<string> {
    await this.execute('CREATE DATABASE IF NOT EXISTS ?? CHARACTER SET utf8mb4', [name]);
    return this.url(name);
  }

  /** Starts the server on the same data and socket, first stopping it if it runs. */
  async restart(): Promise<void> {
    await this.stop();
    this.unlock = await lock(this.folder);
    try {
      const server = await initialise(this.folder);
      await this.waitForPredecessor();
      await this.waitUntilReady(this.launch(server));
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  async stop(signal: 'SIGTERM' | 'SIGKILL' = 'SIGTERM'): Promise<void> {
    this.process?.kill(signal);
    await this.exited;
    await this.unlock?.();
    this.unlock = undefined;
  }

  private launch(server: string): ChildProcess {
    const wantsPort = this.args.some((arg) => arg.startsWith('--port='));
    const args = [
      '--no-defaults',
      ...USER_ARGS,
      `--datadir=${join(this.folder, 'data')}`,
      `--socket=${this.socketPath}`,
      // MariaDB clears its temporary folder as it starts, so servers must not share one.
      `--tmpdir=${dirname(this.socketPath)}`,
      `--pid-file=${this.pidPath}`,
      `--log-error=${this.logPath}`,
      wantsPort ? '--bind-address=127.0.0.1' : '--skip-networking',
      '--loose-mysqlx=OFF',
      ...this.args,
    ];
    // Detached, so that Ctrl-C reaches only us and running requests can still commit.
    const child = spawn(server, args, { detached: true, stdio: 'ignore' });
    // The watchdog stops the server when its standard input closes, which happens when this process ends, even by
    // SIGKILL.
    const watchdog = spawn('/bin/sh', ['-c', `read _; kill -CONT ${child.pid}; kill ${child.pid}`], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.process = child;
    this.exited = once(child, 'exit').then(async () => {
      watchdog.kill();
      await rm(this.pidPath, { force: true });
    });
    return child;
  }

  /** If an earlier onceover process was killed a moment ago, its server may still be shutting down. */
  private async waitForPredecessor(): Promise<void> {
    const pid = Number(await readFile(this.pidPath, 'utf8').catch(() => ''));
    const deadline = Date.now() + 30_000;
    while (pid > 0 && isRunning(pid) && existsSync(this.pidPath) && Date.now() < deadline)
      await sleep(POLL_MS);
    // A crash leaves this behind, and MySQL refuses to start if the process id in it is in use again.
    await rm(`${this.socketPath}.lock`, { force: true });
  }

  private async waitUntilReady(child: ChildProcess): Promise<void> {
    const deadline = Date.now() + START_LIMIT_MS;
    while (child.exitCode === null && child.signalCode === null && Date.now() < deadline) {
      try {
        return await this.execute('SELECT 1');
      } catch {
        await sleep(POLL_MS);
      }
    }
    const log = await readFile(this.logPath, 'utf8').catch(() => '');
    const lastLines = log.trimEnd().split('\n').slice(-10).join('\n');
    throw new Error(`${child.spawnfile} did not start. ${this.logPath} ends with:\n${lastLines}`);
  }

  private async execute(sql: string, values: string[] = []): Promise<void> {
    const connection = await createConnection({ socketPath: this.socketPath, user: 'root' });
    await connection.query(sql, values).finally(() => connection.end());
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
