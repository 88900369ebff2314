import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { enableGraphql } from './transports/graphql/graphql-transport.js';
import { enableRpc } from './transports/rpc/rpc-transport.js';
import { changesState, isGraphql, isRpc, ROUTE, routeOf, type Handler } from './transports/route.js';

/** Stops the boot for a handler that looks protected and is not, and loads the transports that the app uses. */
export async function prepareRoutes(modules: ModulesContainer): Promise<void> {
  const handlers = [...modules.values()]
    .flatMap((module) => [...module.controllers.values(), ...module.providers.values()])
    .flatMap(({ metatype }) => (metatype?.prototype ? protectedHandlers(metatype.prototype as object) : []));
  if (handlers.some(isRpc)) await enableRpc();
  if (handlers.some((handler) => isGraphql(handler))) await enableGraphql();
}

function protectedHandlers(prototype: object): Handler[] {
  const classIsMarked = prototype.constructor && Reflect.hasMetadata(ROUTE, prototype.constructor);
  return new MetadataScanner().getAllMethodNames(prototype).flatMap((methodName) => {
    const handler = Reflect.get(prototype, methodName) as Handler;
    if (routeOf(handler)) return [handler];
    const name = `${prototype.constructor.name}.${methodName}`;
    if (Reflect.hasOwnMetadata(ROUTE, prototype, methodName)) {
      throw new Error(
        `${name} has @Idempotent(), but a decorator above it replaced the method. Move @Idempotent() above that one`,
      );
    }
    if (classIsMarked && changesState(handler)) {
      throw new Error(
        `${name} is not covered by the @Idempotent() of the class that it extends. Add @Idempotent() to its own class`,
      );
    }
    return [];
  });
}
