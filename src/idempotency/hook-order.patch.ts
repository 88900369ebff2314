import { NestApplicationContext, type ModulesContainer } from '@nestjs/core';

export interface OuterHooks {
  /** After every `onApplicationBootstrap`. */
  afterBootstrap(): void;
  /** Before any `onModuleDestroy`, and before a microservice closes its server. */
  beforeDestroy(): Promise<void>;
  /** After every `beforeApplicationShutdown`, before the servers and the DataSource close. */
  beforeClose(): Promise<void>;
}

interface Context {
  container: { getModules(): ModulesContainer };
  /** True when a hybrid app closes this microservice, by which time the app's hooks have run. */
  isTerminated?: boolean;
}

const hooksByApp = new WeakMap<ModulesContainer, OuterHooks>();
const patched = new WeakSet<object>();

type Around = (hooks: OuterHooks, native: () => Promise<void>, context: Context) => Promise<void>;

function patch(prototype: object, methods: Record<string, Around>): void {
  if (patched.has(prototype)) return;
  patched.add(prototype);
  const target = prototype as Record<string, (this: Context, ...args: unknown[]) => Promise<void>>;
  for (const [name, around] of Object.entries(methods)) {
    const original = target[name]!;
    target[name] = function (...args) {
      const hooks = hooksByApp.get(this.container.getModules());
      const native = () => original.apply(this, args);
      return hooks ? around(hooks, native, this) : native();
    };
  }
}

/** Nest calls hooks in an order that follows the imports, and a module cannot ask to go first or last. */
export function surroundHooks(modules: ModulesContainer, outer: OuterHooks): void {
  hooksByApp.set(modules, outer);
  patch(NestApplicationContext.prototype, {
    callBootstrapHook: (hooks, native) => native().then(() => hooks.afterBootstrap()),
    callDestroyHook: (hooks, native) => hooks.beforeDestroy().then(native),
    callBeforeShutdownHook: (hooks, native) => native().then(() => hooks.beforeClose()),
  });
}

/** A microservice closes its server before any hook, which would drop the replies of running handlers. */
export function delayMicroserviceClose(microservice: { prototype: object }): void {
  patch(microservice.prototype, {
    close: (hooks, native, { isTerminated }) =>
      isTerminated ? native() : hooks.beforeDestroy().then(native),
  });
}
