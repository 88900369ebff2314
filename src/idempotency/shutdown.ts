import { setTimeout as sleep } from 'node:timers/promises';
import {
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import { Engine } from './engine.js';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/** Time for the last responses to reach their sockets. They are already stored. */
const FLUSH_MS = 50;

const engines = new Set<Engine>();

async function drain(engine: Engine): Promise<void> {
  await engine.pending.drain();
  await sleep(FLUSH_MS);
}

/**
 * An app that handles the signal, as `enableShutdownHooks()` does, decides when to close. One that does
 * not would die in mid-handler, so the signal is put off until the handlers have finished.
 */
function onSignal(signal: NodeJS.Signals): void {
  if (process.listenerCount(signal) > 0) return;
  void Promise.all(Array.from(engines, drain)).then(() => process.kill(process.pid, signal));
}

/** Lets running handlers finish before the app stops, so that a deploy causes no unknown outcome. */
@Injectable()
export class Shutdown implements OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown {
  constructor(private readonly engine: Engine) {}

  onApplicationBootstrap(): void {
    if (engines.size === 0) for (const signal of SIGNALS) process.prependOnceListener(signal, onSignal);
    engines.add(this.engine);
  }

  onModuleDestroy(): Promise<void> {
    return drain(this.engine);
  }

  async onApplicationShutdown(): Promise<void> {
    engines.delete(this.engine);
    if (engines.size === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
    await this.engine.close();
  }
}
