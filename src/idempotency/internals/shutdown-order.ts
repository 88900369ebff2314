import { NestApplicationContext, type ModulesContainer } from '@nestjs/core';

export interface ShutdownSteps {
  /** Before any `onModuleDestroy`. */
  first(): Promise<void>;
  /** After every `beforeApplicationShutdown`, before the servers and the DataSource close. */
  last(): Promise<void>;
}

interface Context {
  container: { getModules(): ModulesContainer };
  callDestroyHook: (this: Context) => Promise<void>;
  callBeforeShutdownHook: (this: Context, signal?: string) => Promise<void>;
}

const stepsByApp = new WeakMap<ModulesContainer, ShutdownSteps>();
let patched = false;

/** Nest calls hooks in an order that follows the imports, and a module cannot ask to go first. */
export function surroundShutdownHooks(modules: ModulesContainer, steps: ShutdownSteps): void {
  stepsByApp.set(modules, steps);
  if (patched) return;
  patched = true;
  const prototype = NestApplicationContext.prototype as unknown as Context;
  const { callDestroyHook, callBeforeShutdownHook } = prototype;
  prototype.callDestroyHook = async function () {
    await stepsByApp.get(this.container.getModules())?.first();
    await callDestroyHook.call(this);
  };
  prototype.callBeforeShutdownHook = async function (signal) {
    await callBeforeShutdownHook.call(this, signal);
    await stepsByApp.get(this.container.getModules())?.last();
  };
}
