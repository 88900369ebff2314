import { isDeepStrictEqual } from 'node:util';
import { PATTERNS, type FoundHandler, type Route } from '../route.js';
import type { Message, MessageContext } from './message.js';

/**
 * TCP and RabbitMQ give an object pattern as JSON in its sender's order. This gives it in the order in which
 * the handler declares it, and any other destination as it is.
 */
export function asDeclared({ destination, context }: Message<unknown>, handler: object): unknown {
  const patterns = Reflect.getMetadata(PATTERNS, handler) as unknown[];
  if (destination === undefined || destination === null) return patterns;
  if (typeof destination !== 'string' || !destination.startsWith('{')) return destination;
  if (destination !== (context as MessageContext).getPattern?.()) return destination;
  const spellings = patterns.map((pattern) => JSON.stringify(pattern));
  if (spellings.includes(destination)) return destination;
  try {
    const sent: unknown = JSON.parse(destination);
    return spellings.find((spelling) => isDeepStrictEqual(JSON.parse(spelling), sent)) ?? destination;
  } catch {
    return destination;
  }
}

/** The name under which the records of an event handler are kept. `type` is its controller. */
export function recordName(type: { name: string }, { own, shared, functionName }: Route): string {
  return own?.name ?? shared.name ?? `${type.name}.${functionName}`;
}

/** Two handlers of one event with one name would share a record, and the second would never run. */
export function refuseSharedNames(eventHandlers: FoundHandler[]): void {
  const owners = new Map<string, string>();
  for (const { type, methodName, handler, route } of eventHandlers) {
    const name = recordName(type, route);
    const method = `${type.name}.${methodName}`;
    for (const pattern of Reflect.getMetadata(PATTERNS, handler) as unknown[]) {
      const record = JSON.stringify([name, pattern]);
      const owner = owners.get(record) ?? method;
      if (owner !== method)
        throw new Error(
          `${method} and ${owner} handle one event, so they cannot both have the name "${name}"`,
        );
      owners.set(record, owner);
    }
  }
}
