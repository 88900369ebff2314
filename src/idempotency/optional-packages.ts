// Each name is a literal, so that a bundler takes the package in. Each is inside a `try`, so that a
// bundler lets it pass in an app that lacks the package.
import type * as Microservices from '@nestjs/microservices';
import type * as OpenTelemetryApi from '@opentelemetry/api';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';

export type GraphqlTypes = { getObjectTypesMetadata(): { name: string; target: unknown }[] };

export type OpenTelemetry = typeof OpenTelemetryApi;

/** In a bundle with several files, a CommonJS package's exports are all under `default`. */
function named<Module extends object>(module: Module): Module {
  return 'default' in module ? (module.default as Module) : module;
}

function missing(name: string, cause: unknown): Error {
  return new Error(`A handler has @Idempotent() and needs ${name}, which cannot be loaded`, { cause });
}

/** The classes of `@nestjs/microservices`. `loadMicroservices` fills this in at boot. */
export const microservices = {} as typeof Microservices & { RpcContextCreator: { prototype: object } };

export async function loadMicroservices(): Promise<void> {
  try {
    const exported = named(await import('@nestjs/microservices'));
    const { RpcContextCreator } = named(await import('@nestjs/microservices/context/rpc-context-creator.js'));
    Object.assign(microservices, exported, { RpcContextCreator });
  } catch (cause) {
    throw missing('@nestjs/microservices', cause);
  }
}

export async function loadGraphqlTypes(): Promise<GraphqlTypes> {
  try {
    return named(await import('@nestjs/graphql')).TypeMetadataStorage;
  } catch (cause) {
    throw missing('@nestjs/graphql', cause);
  }
}

/** `loadTransformer` sets it at boot, unless the app lacks class-transformer and so can have decorated nothing. */
export let transformer: { storage: MetadataStorage; instanceToPlain: (value: object) => object } | undefined;

export async function loadTransformer(): Promise<void> {
  if (transformer) return;
  let loaded;
  try {
    loaded = named(await import('class-transformer'));
    // class-transformer does not export its metadata storage, and each of its builds has one. Node loads the cjs build,
    // and a bundler may take esm5. The storage in use is the one that this decorator writes to.
    class Probe {}
    loaded.Exclude()(Probe);
    const inUse = ({ defaultMetadataStorage: storage }: { defaultMetadataStorage: MetadataStorage }) =>
      storage.getStrategy(Probe) === 'none' ? undefined : storage;
    const storage =
      // @ts-expect-error The package has types for this module, but not beside it.
      inUse(named(await import('class-transformer/cjs/storage.js'))) ??
      // @ts-expect-error The same.
      inUse(named(await import('class-transformer/esm5/storage.js')));
    if (!storage) throw new Error('The bundle has neither its cjs nor its esm5 build');
    transformer = { storage, instanceToPlain: loaded.instanceToPlain };
  } catch (cause) {
    if (!loaded) return;
    throw new Error("Cannot read class-transformer's decorators, so excluded fields would be stored", {
      cause,
    });
  }
}

export async function loadOpenTelemetry(): Promise<OpenTelemetry | undefined> {
  try {
    const loaded = await import('@opentelemetry/api');
    // The package has a default export of its own, with only some of its members.
    return Object.hasOwn(loaded, 'ROOT_CONTEXT') ? loaded : named(loaded);
  } catch {
    return undefined;
  }
}
