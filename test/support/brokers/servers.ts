import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { until } from '../../faults/wait.js';
import { scratchFolder } from '../build.js';
import { freePort } from '../ports.js';
import { startProgram } from '../program.js';
import { installed } from './install.js';

/** Long enough for a first run, which installs the server. */
const START_LIMIT_MS = 600_000;

export interface Server {
  port: number;
  /** Every port that it has opened. */
  ports: number[];
  stop(): Promise<unknown>;
}

/**
 * Runs a shell command in a process group that is killed when its input closes, as it does when the test's
 * process ends, even by `kill -9`.
 */
function supervise(command: string, cwd: string, env: object = {}) {
  const program = startProgram(['sh', '-c', `{ ${command}; kill -KILL 0; } 2>&1 & read _; kill -KILL 0`], {
    cwd,
    env: { ...process.env, ...env },
    detached: true,
  });
  return { ...program, stop: () => (program.child.stdin.end(), program.exited) };
}

async function listening(
  program: ReturnType<typeof supervise>,
  port: number,
  others: number[] = [],
): Promise<Server> {
  const accepts = () => {
    if (program.child.signalCode) throw new Error(`The server did not start:\n${program.output.stdout}`);
    const socket = connect(port, '127.0.0.1');
    return once(socket, 'connect').then(
      () => socket.destroy(),
      () => false,
    );
  };
  await until(`port ${port}`, accepts, 180_000);
  return { port, ports: [port, ...others], stop: program.stop };
}

export async function startRabbitmq(): Promise<Server> {
  const home = await installed('rabbitmq');
  const folder = scratchFolder('rabbitmq');
  const [port, epmd, distribution] = await Promise.all([freePort(), freePort(), freePort()]);
  writeFileSync(join(folder, 'rabbitmq.conf'), `listeners.tcp.1 = 127.0.0.1:${port}\n`);
  // An epmd that Erlang started would be a daemon, and outlive the group.
  const command = `epmd -address 127.0.0.1 & until epmd -names; do sleep 0.1; done; "${home}/lib/rabbitmq/sbin/rabbitmq-server"`;
  const program = supervise(command, folder, {
    PATH: `${home}/bin${delimiter}${process.env.PATH}`,
    HOME: folder,
    ERL_EPMD_PORT: epmd,
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_FLAGS:
      '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none',
    RABBITMQ_NODENAME: 'rabbit@localhost',
    RABBITMQ_DIST_PORT: distribution,
    RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: folder,
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'plugins'),
  });
  return listening(program, port, [epmd, distribution]);
}

/** librdkafka's mock cluster, which runs inside `kcat` while its input is open. Each topic has four partitions. */
export async function startKafka(): Promise<Server> {
  const home = await installed('kcat');
  const command = `tail -f /dev/null | "${home}/kcat" -P -t any -b 127.0.0.1:1 -X test.mock.num.brokers=1`;
  const program = supervise(command, home);
  const [, port] = await program.waitFor(/replaced with 127\.0\.0\.1:(\d+)\s/);
  return listening(program, Number(port));
}

async function startOnPort(
  name: 'nats' | 'redis' | 'mosquitto',
  command: (home: string, port: number) => string,
) {
  const home = await installed(name);
  const port = await freePort();
  return listening(supervise(command(home, port), scratchFolder(name)), port);
}

export const startNats = () =>
  startOnPort('nats', (home, port) => `"${home}/usr/sbin/nats-server" --addr 127.0.0.1 --port ${port}`);

export const startRedis = () =>
  startOnPort(
    'redis',
    (home, port) => `"${home}/bin/redis-server" --bind 127.0.0.1 --port ${port} --save ''`,
  );

export const startMosquitto = () =>
  startOnPort(
    'mosquitto',
    (home, port) =>
      `printf 'listener ${port} 127.0.0.1\\nallow_anonymous true\\n' >conf; "${home}/sbin/mosquitto" -c conf`,
  );

/** A server for the enclosing `describe`. Call it after `useServices`, so that it stops after its clients. */
export function useServer(start: () => Promise<Server>): Server {
  const server = {} as Server;
  beforeAll(async () => void Object.assign(server, await start()), START_LIMIT_MS);
  afterAll(() => server.stop());
  return server;
}
