import { isPromise } from 'node:util/types';
import { computedMembersOf, gettersOf, mayHavePrivateFields, withComputed } from '../../codec/plain-data.js';
import type { SavedClass, StepValues } from '../../codec/step-value.js';
import { fromStoredError, isError, toStoredError, type StoredError } from '../../codec/stored-error.js';

/** A getter may return a new instance of its own class, so following getters might never end. */
const MAX_GETTER_DEPTH = 4;

/** A member whose promise was rejected. It comes back as an error, which GraphQL reports on that field. */
class Rejection {
  constructor(readonly reason: unknown) {}
}

export const REJECTION: SavedClass<Rejection, StoredError> = {
  type: Rejection,
  name: 'onceover rejection',
  save: ({ reason }) => toStoredError(isError(reason) ? reason : new Error(String(reason))),
  restore: (stored) => fromStoredError(stored) as unknown as Rejection,
};

/**
 * A copy of a resolver's result with all that GraphQL would read from it: promises are awaited, and
 * getters are called unless the class is kept and they will work on a replay too.
 */
export async function settledValue(root: unknown, values: StepValues): Promise<unknown> {
  const seen = new Map<object, unknown>();

  async function settle(given: unknown, getterDepth: number): Promise<unknown> {
    const value: unknown = isPromise(given)
      ? await given.catch((reason: unknown) => new Rejection(reason))
      : given;
    if (typeof value !== 'object' || value === null || !isContainer(value, values)) return value;
    if (seen.has(value)) return seen.get(value);
    const copy = (
      Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value) as object)
    ) as object;
    seen.set(value, copy);
    const keepsGetters = Array.isArray(value) || (values.isEntity(value) && !mayHavePrivateFields(value));
    const computed = keepsGetters ? computedMembersOf(value) : [];
    const names = Object.keys(value).filter((name) => !computed.includes(name));
    if (!keepsGetters && getterDepth < MAX_GETTER_DEPTH) names.push(...gettersOf(value));
    // All at once, so that a promise which is rejected while another is awaited has a handler.
    const members = names.map(async (name) => {
      const own = Object.getOwnPropertyDescriptor(value, name);
      if (own && 'value' in own) return settle(own.value, getterDepth);
      if (getterDepth === MAX_GETTER_DEPTH) return undefined;
      return settle(new Promise((resolve) => resolve(Reflect.get(value, name))), getterDepth + 1);
    });
    for (const [index, member] of (await Promise.all(members)).entries())
      Object.defineProperty(copy, names[index]!, { value: member, enumerable: true, writable: true });
    return withComputed(copy, computed);
  }

  return settle(root, 0);
}

function isContainer(value: object, values: StepValues): boolean {
  if (values.isRegistered(value)) return false;
  if (Array.isArray(value) || values.isEntity(value)) return true;
  const isOrdinary = Object.prototype.toString.call(value) === '[object Object]';
  return isOrdinary && !('toJSON' in value) && !(Symbol.asyncIterator in value);
}
