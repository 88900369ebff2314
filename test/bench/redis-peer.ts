import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { freePort } from '../support/ports.js';
import { startProgram } from '../support/program.js';
import { installPeer } from './peers.js';
import type { Rig } from './rig.js';

const PEER = '@node-idempotency/nestjs';

function installRedis(): void {
  if (!spawnSync('redis-server', ['--version']).error) return;
  const command = 'apt-get update && apt-get install -y --no-install-recommends redis-server';
  if (process.getuid?.() !== 0)
    throw new Error(`The peer needs redis-server. On Debian, as root: ${command}`);
  console.log('Installing redis-server for the benchmark.');
  execFileSync('sh', ['-c', command], { stdio: 'inherit' });
}

/** Starts Redis without persistence, and gives the settings with which the app uses the peer. */
export async function startRedisPeer(rig: Rig): Promise<Record<string, string>> {
  const modules = installPeer('peer', { [PEER]: '1.0.4' });
  installRedis();
  const port = String(await freePort());
  const redis = startProgram(['redis-server', '--bind', '127.0.0.1', '--port', port, '--save', ''], {});
  rig.defer(() => redis.stop());
  await redis.waitFor(/Ready to accept/);
  return { REDIS_URL: `redis://127.0.0.1:${port}`, PEER_PATH: join(modules, PEER) };
}
