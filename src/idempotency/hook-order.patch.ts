import { setTimeout as sleep } from 'node:timers/promises';
import { NestApplicationContext, type ModulesContainer } from '@nestjs/core';
import type { PendingWork } from './core/pending-work.js';
import { FLUSH_MS } from './durations.js';

interface App {
  pending: PendingWork;
  onReady(): void;
}

interface Context {
  container: { getModules(): ModulesContainer };
  /** True when a hybrid app closes this microservice, by which time the app's hooks have run. */
  isTerminated?: boolean;
}

const apps = new WeakMap<ModulesContainer, App>();
const patched = new WeakSet<object>();

type Around = (app: App, native: () => Promise<void>, context: Context) => Promise<void>;

function patch(prototype: object, methods: Record<string, Around>): void {
  if (patched.has(prototype)) return;
  patched.add(prototype);
  const target = prototype as Record<string, (this: Context, ...args: unknown[]) => Promise<void>>;
  for (const [name, around] of Object.entries(methods)) {
    const original = target[name]!;
    target[name] = function (...args) {
      const app = apps.get(this.container.getModules());
      const native = () => original.apply(this, args);
      return app ? around(app, native, this) : native();
    };
  }
}

/** Admits no more handlers, and waits for the running ones and for their responses to leave. */
export function finishAll(pending: PendingWork): Promise<void> {
  return pending.drain().then(() => sleep(FLUSH_MS));
}

/**
 * Calls `onReady` after every `onApplicationBootstrap`. Running handlers finish before any `onModuleDestroy`, and later
 * ones before the servers and the DataSource close. Nest calls hooks in an order that follows the imports, and a module
 * cannot ask to go first or last.
 */
export function surroundHooks(modules: ModulesContainer, pending: PendingWork, onReady: () => void): void {
  apps.set(modules, { pending, onReady });
  patch(NestApplicationContext.prototype, {
    callBootstrapHook: (app, native) => native().then(() => app.onReady()),
    callDestroyHook: (app, native) => app.pending.finishRunning().then(native),
    callBeforeShutdownHook: (app, native) => native().then(() => finishAll(app.pending)),
  });
}

/** A microservice closes its server before any hook, which would drop the replies of running handlers. */
export function delayMicroserviceClose(microservice: { prototype: object }): void {
  patch(microservice.prototype, {
    close: (app, native, { isTerminated }) =>
      isTerminated ? native() : app.pending.finishRunning().then(native),
  });
}
