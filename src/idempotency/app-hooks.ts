import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { FLUSH_MS } from './durations.js';
import { Engine } from './engine.js';
import { surroundHooks, type OuterHooks } from './hook-order.patch.js';
import { findSavedMethods } from './saved-call.decorators.js';
import { handleSignals, stopHandlingSignals, type Stoppable } from './signals.js';

/** Starts the background work once the app is ready, and lets running handlers finish before anything that they use is closed. */
@Injectable()
export class AppHooks implements OuterHooks, Stoppable, OnApplicationShutdown {
  constructor(
    private readonly engine: Engine,
    private readonly modules: ModulesContainer,
  ) {
    surroundHooks(modules, this);
  }

  get isWaiting(): boolean {
    return this.engine.pending.isWaiting;
  }

  async beforeClose(): Promise<void> {
    await this.engine.pending.drain();
    await sleep(FLUSH_MS);
  }

  afterBootstrap(): void {
    this.engine.startWatching(findSavedMethods(this.modules));
    if (this.engine.settings.handleSignals) handleSignals(this);
  }

  beforeDestroy(): Promise<void> {
    return this.engine.pending.finishRunning();
  }

  async onApplicationShutdown(): Promise<void> {
    await this.engine.close();
    stopHandlingSignals(this);
  }
}
