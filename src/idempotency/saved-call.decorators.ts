import type { ModulesContainer } from '@nestjs/core';
import { MAX_KEY_BYTES } from './codec/record-key.js';
import { Run } from './core/run.js';
import { copyIdentity } from './handler-gate.patch.js';
import { refuseUnknown } from './options.js';
import { callOrDefer } from './recovery/deferred-calls.js';
import type { SavedMethod } from './recovery/runner.js';
import type { Handler } from './transports/handler-arguments.js';

export interface RecoverableOptions {
  /** How often an instance tries the work without its caller. The pauses double from 1 s. Default: 10. */
  maxTries?: number;
}

export type DeferredOptions = RecoverableOptions;

interface Declared extends Omit<SavedMethod, 'call'> {
  name: string;
  methodName: string | symbol;
  method: Handler;
}

const SAVED_METHODS = 'onceover:saved-methods';

/**
 * Marks a provider's method `(execution, ...input)` that a resumable handler calls. Its input is saved
 * under `name` before it starts. If no retry comes for an unfinished key, some instance calls it again.
 */
export function Recoverable(name: string, options: RecoverableOptions = {}): MethodDecorator {
  return savedMethod('Recoverable', name, options, (method, [execution, ...input]) =>
    // A call without a key, or one in the app's unit tests, has no record in which to save its input.
    execution instanceof Run
      ? execution.recoverable(name, input, (inner, saved) => method(inner, ...saved))
      : method(execution, ...input),
  );
}

/**
 * Marks a provider's method that sends mail, a job or a webhook. Called inside a transaction of ours, it only saves
 * its arguments there under `name`, and then runs at least once after the commit. Anywhere else it runs at once.
 */
export function Deferred(name: string, options: DeferredOptions = {}): MethodDecorator {
  return savedMethod('Deferred', name, options, (method, args) => callOrDefer(name, method, args));
}

function savedMethod(
  kind: SavedMethod['kind'],
  name: string,
  options: RecoverableOptions,
  intercept: (method: (...args: unknown[]) => unknown, args: unknown[]) => unknown,
): MethodDecorator {
  const where = `@${kind}(${JSON.stringify(name)})`;
  const { maxTries = 10 } = options;
  refuseUnknown(options, ['maxTries'], where);
  if (typeof name !== 'string' || name === '' || Buffer.byteLength(name) > MAX_KEY_BYTES)
    throw new TypeError(`${where}: the name must have 1 to ${MAX_KEY_BYTES} bytes`);
  if (!Number.isInteger(maxTries) || maxTries < 1)
    throw new TypeError(`${where}: maxTries must be 1 or more`);

  return (prototype, methodName, descriptor: PropertyDescriptor) => {
    const method = descriptor.value as Handler;
    descriptor.value = copyIdentity(method, function (...args) {
      return intercept(method.bind(this), args);
    });
    const declared: Declared = { kind, name, methodName, method, maxTries };
    Reflect.defineMetadata(SAVED_METHODS, [...declaredOn(prototype), declared], prototype);
  };
}

function declaredOn(target: object): Declared[] {
  return (Reflect.getMetadata(SAVED_METHODS, target) ?? []) as Declared[];
}

/** The app's recoverable and deferred methods, by name. It throws for one that could not be called without a request. */
export function findSavedMethods(modules: ModulesContainer): Map<string, SavedMethod> {
  const methods = new Map<string, SavedMethod & { instance: object; owner: string }>();
  for (const wrapper of [...modules.values()].flatMap((module) => [
    ...module.providers.values(),
    ...module.controllers.values(),
  ])) {
    const instance: unknown = wrapper.instance;
    if (typeof instance !== 'object' || instance === null) continue;
    for (const { kind, name, methodName, method, maxTries } of declaredOn(instance)) {
      const owner = `${instance.constructor.name}.${String(methodName)}`;
      if (!wrapper.isDependencyTreeStatic() || wrapper.isTransient)
        throw new Error(
          `${owner} has @${kind}(), but its provider is not a singleton, so it cannot be called without a request`,
        );
      // Only the name is saved, so it must lead to one instance.
      const other = methods.get(name);
      if (other && (other.instance !== instance || other.owner !== owner))
        throw new Error(
          `${owner} and ${other.owner}, of two providers or methods, both have @${kind}("${name}")`,
        );
      // The decorators above @Deferred() have run already, when the call was saved.
      const target = () => (kind === 'Deferred' ? method : (Reflect.get(instance, methodName) as Handler));
      methods.set(name, { kind, maxTries, instance, owner, call: (args) => target().apply(instance, args) });
    }
  }
  return methods;
}
