import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type OnApplicationBootstrap, type OnApplicationShutdown } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Engine } from './engine.js';
import { surroundShutdownHooks } from './internals/shutdown-order.js';
import { handleSignals, stopHandlingSignals, type Stoppable } from './signals.js';

/** Time for the last responses to reach their sockets. They are already stored. */
const FLUSH_MS = 50;

/** Lets running handlers finish before anything that they use is closed. */
@Injectable()
export class Shutdown implements Stoppable, OnApplicationBootstrap, OnApplicationShutdown {
  constructor(
    private readonly engine: Engine,
    modules: ModulesContainer,
  ) {
    surroundShutdownHooks(modules, { first: () => engine.pending.finishRunning(), last: () => this.drain() });
  }

  get isWaiting(): boolean {
    return this.engine.pending.isWaiting;
  }

  async drain(): Promise<void> {
    await this.engine.pending.drain();
    await sleep(FLUSH_MS);
  }

  onApplicationBootstrap(): void {
    if (this.engine.settings.handleSignals) handleSignals(this);
  }

  async onApplicationShutdown(): Promise<void> {
    await this.engine.close();
    stopHandlingSignals(this);
  }
}
