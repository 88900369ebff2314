import { isDeepStrictEqual } from 'node:util';
import { optionOf, PATTERNS, type FoundHandler, type Route } from '../route.js';
import type { Message, MessageContext } from './message.js';

/**
 * The message's destination, for its fingerprint. TCP and RabbitMQ give an object pattern as JSON with the members in
 * the sender's order, so that is replaced by the handler's own spelling. Any other destination is returned as it is.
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
export function recordName(type: { name: string }, route: Route): string {
  return optionOf(route, 'name') ?? `${type.name}.${route.functionName}`;
}

/**
 * Two handlers of one event with one name would share a record, and the second would never run. Default names may be
 * equal where a `scope` of its own keeps each one's records apart.
 */
export function refuseSharedNames(eventHandlers: FoundHandler[]): void {
  const owners = new Map<string, FoundHandler>();
  for (const found of eventHandlers) {
    const { type, methodName, handler, route } = found;
    const name = recordName(type, route);
    for (const pattern of Reflect.getMetadata(PATTERNS, handler) as unknown[]) {
      const record = JSON.stringify([name, pattern]);
      const other = owners.get(record);
      owners.set(record, found);
      if (!other || (other.type === type && other.methodName === methodName)) continue;
      const isNamed = optionOf(route, 'name') ?? optionOf(other.route, 'name');
      if (isNamed || optionOf(route, 'scope') === optionOf(other.route, 'scope'))
        throw new Error(
          `${type.name}.${methodName} and ${other.type.name}.${other.methodName} handle one event, so they cannot both have the name "${name}". Give one of them another, with the option name`,
        );
    }
  }
}
