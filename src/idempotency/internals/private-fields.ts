import type { Runtime } from 'node:inspector';
import { runInThisContext } from 'node:vm';

const HANDLE = '__onceoverInspected';
const known = new WeakMap<object, boolean>();

/** Whether an instance has `#private` fields, its own or inherited. Only V8's inspector can see them. */
export function hasPrivateFields(instance: object): boolean {
  const prototype = Object.getPrototypeOf(instance) as object | null;
  if (!prototype) return false;
  let found = known.get(prototype);
  if (found === undefined) known.set(prototype, (found = inspect(instance)));
  return found;
}

/** A session within the process opens no port, and answers before `post` returns. */
function inspect(instance: object): boolean {
  const session = new (process.getBuiltinModule('node:inspector').Session)();
  // The inspector evaluates in the main context, which is not this module's under Jest.
  const main = runInThisContext('globalThis') as Record<string, unknown>;
  let found = true;
  main[HANDLE] = instance;
  session.connect();
  try {
    session.post('Runtime.evaluate', { expression: HANDLE }, (_error, { result }) => {
      session.post(
        'Runtime.getProperties',
        { objectId: result.objectId!, ownProperties: true },
        (error, listed) => {
          const { privateProperties } = listed as Runtime.GetPropertiesReturnType & {
            privateProperties?: unknown[];
          };
          found = Boolean(error ?? privateProperties?.length);
        },
      );
    });
  } finally {
    session.disconnect();
    delete main[HANDLE];
  }
  return found;
}
