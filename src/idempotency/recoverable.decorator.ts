import type { ModulesContainer } from '@nestjs/core';
import { MAX_KEY_BYTES } from './codec/record-key.js';
import type { RecoverableMethod } from './recovery/recoverer.js';
import { Run } from './core/run.js';
import type { Handler } from './transports/handler-arguments.js';
import { copyIdentity } from './handler-gate.patch.js';
import { refuseUnknown } from './options.js';

export interface RecoverableOptions {
  /** How often an instance tries the work without its caller. The pauses double from 1 s. Default: 10. */
  maxTries?: number;
}

interface Declared {
  name: string;
  methodName: string | symbol;
  maxTries: number;
}

const RECOVERABLE = 'onceover:recoverable';

/**
 * Marks a provider's method `(execution, ...input)` that a resumable handler calls. Its input is saved
 * under `name` before it starts. If no retry comes for an unfinished key, some instance calls it again.
 */
export function Recoverable(name: string, options: RecoverableOptions = {}): MethodDecorator {
  const where = `@Recoverable(${JSON.stringify(name)})`;
  const { maxTries = 10 } = options;
  refuseUnknown(options, ['maxTries'], where);
  if (typeof name !== 'string' || name === '' || Buffer.byteLength(name) > MAX_KEY_BYTES)
    throw new TypeError(`${where}: the name must have 1 to ${MAX_KEY_BYTES} bytes`);
  if (!Number.isInteger(maxTries) || maxTries < 1)
    throw new TypeError(`${where}: maxTries must be 1 or more`);

  return (prototype, methodName, descriptor: PropertyDescriptor) => {
    const method = descriptor.value as Handler;
    descriptor.value = copyIdentity(method, function (execution, ...input) {
      // A call without a key, or one in the app's unit tests, has nothing to be saved with.
      if (!(execution instanceof Run)) return method.call(this, execution, ...input);
      return execution.recoverable(name, input, (inner, saved) => method.call(this, inner, ...saved));
    });
    Reflect.defineMetadata(
      RECOVERABLE,
      [...declaredOn(prototype), { name, methodName, maxTries }],
      prototype,
    );
  };
}

function declaredOn(target: object): Declared[] {
  return (Reflect.getMetadata(RECOVERABLE, target) ?? []) as Declared[];
}

/** The app's recoverable methods, by name. It throws for one that could not be called without a request. */
export function findRecoverables(modules: ModulesContainer): Map<string, RecoverableMethod> {
  const methods = new Map<string, RecoverableMethod>();
  const owners = new Map<string, { instance: object; owner: string }>();
  for (const wrapper of [...modules.values()].flatMap((module) => [
    ...module.providers.values(),
    ...module.controllers.values(),
  ])) {
    const instance: unknown = wrapper.instance;
    if (typeof instance !== 'object' || instance === null) continue;
    for (const { name, methodName, maxTries } of declaredOn(instance)) {
      const owner = `${instance.constructor.name}.${String(methodName)}`;
      if (!wrapper.isDependencyTreeStatic() || wrapper.isTransient)
        throw new Error(
          `${owner} has @Recoverable(), but its provider is not a singleton, so it cannot be called without a request`,
        );
      // Only the name is saved, so it must lead to one instance.
      const other = owners.get(name);
      if (other && (other.instance !== instance || other.owner !== owner))
        throw new Error(
          `${owner} and ${other.owner}, of two providers or methods, both have @Recoverable("${name}")`,
        );
      owners.set(name, { instance, owner });
      const call: RecoverableMethod['call'] = (execution, input) =>
        (Reflect.get(instance, methodName) as Handler).call(instance, execution, ...input);
      methods.set(name, { maxTries, call });
    }
  }
  return methods;
}
