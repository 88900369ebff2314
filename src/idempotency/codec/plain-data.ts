import { isDate, isMap, isSet } from 'node:util/types';

/** Matches every declaration of a `#field`, which must follow a space, a brace, a semicolon or a comment. */
const PRIVATE_FIELD = /[\s{};/]#[\p{ID_Start}$_\\]/u;

/** Compiled for an older target, a `#field` is kept in a WeakMap. This matches the line that puts it there. */
const COMPILED_PRIVATE_FIELD = /(\.set|private\w*)\(this,/i;

/** The prototypes of an object, up to but without `Object.prototype` of whichever realm. */
function classPrototypes(value: object): object[] {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (!prototype || (!Object.getPrototypeOf(prototype) && Object.hasOwn(prototype, 'hasOwnProperty')))
    return [];
  return [prototype, ...classPrototypes(prototype)];
}

/**
 * No reflection shows `#private` fields, so this reads the source of the object's classes. Text such as " #tag" in a
 * comment or a string counts as such a field.
 */
export function mayHavePrivateFields(value: object): boolean {
  return classPrototypes(value).some(({ constructor }) => {
    const source = typeof constructor === 'function' ? Function.prototype.toString.call(constructor) : '';
    return PRIVATE_FIELD.test(source) || COMPILED_PRIVATE_FIELD.test(source);
  });
}

/**
 * Whether all that an object holds is in its own members. A method or a getter could reach state that
 * nothing else can see, as TypeScript's older form of private fields does.
 */
function isPlainData(value: object): boolean {
  if (Object.prototype.toString.call(value) !== '[object Object]') return false;
  const chain = classPrototypes(value);
  return (
    chain.every((each) => Reflect.ownKeys(each).every((name) => name === 'constructor')) &&
    !mayHavePrivateFields(value)
  );
}

export function gettersOf(value: object): string[] {
  return classPrototypes(value).flatMap((prototype) =>
    Object.entries(Object.getOwnPropertyDescriptors(prototype)).flatMap(([name, member]) =>
      'get' in member ? name : [],
    ),
  );
}

/**
 * The getters that an entity has copied from its class to itself, which is how some apps get them into JSON. They are
 * not data, and may throw while a relation is not loaded.
 */
export function computedMembersOf(entity: object): string[] {
  const own = Object.keys(entity).filter((name) => 'get' in Object.getOwnPropertyDescriptor(entity, name)!);
  return own.length > 0 ? gettersOf(entity).filter((name) => own.includes(name)) : own;
}

export function membersExcept(value: object, names: string[]): Record<string, unknown> {
  const kept = Object.keys(value).filter((name) => !names.includes(name));
  return Object.fromEntries(kept.map((name) => [name, Reflect.get(value, name)]));
}

/** Copies these getters from an entity's class to the entity, which restores what `computedMembersOf` found. */
export function withComputed(entity: object, names: string[]): object {
  for (const prototype of names.length > 0 ? classPrototypes(entity).reverse() : [])
    for (const name of names) {
      const getter = Object.getOwnPropertyDescriptor(prototype, name);
      if (getter) Object.defineProperty(entity, name, { ...getter, enumerable: true });
    }
  return entity;
}

/** Whether two instances with equal members may still differ. Methods alone are common on entities, and pass. */
export function mayHideState(value: object): boolean {
  if (isPlainData(value)) return false;
  const { length } = Object.keys(value);
  const hasUnlistedMembers = Reflect.ownKeys(value).length > length;
  return length === 0 || hasUnlistedMembers || gettersOf(value).length > 0 || mayHavePrivateFields(value);
}

/** A deep copy of data and of entities. Any other instance, such as a `Decimal`, is shared. */
export function copyOf<T>(
  value: T,
  isEntity: (value: object) => boolean,
  seen = new Map<object, unknown>(),
): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Buffer.isBuffer(value)) return Buffer.from(value) as T;
  if (seen.has(value)) return seen.get(value) as T;
  const inner = (member: unknown) => copyOf(member, isEntity, seen);
  const prototype = Object.getPrototypeOf(value) as object | null;
  let copy: object;
  let computed: string[] = [];
  if (Array.isArray(value)) copy = [...(value as unknown[])];
  else if (prototype === Object.prototype) copy = { ...value };
  else if (isDate(value)) return new Date(value) as T;
  else if (isMap(value)) return new Map(Array.from(value, ([key, member]) => [key, inner(member)])) as T;
  else if (isSet(value)) return new Set(Array.from(value, inner)) as T;
  else if (isPlainData(value) || (isEntity(value) && !mayHavePrivateFields(value))) {
    computed = computedMembersOf(value);
    copy = Object.setPrototypeOf(membersExcept(value, computed), prototype) as object;
  } else return value;
  seen.set(value, copy);
  const members = copy as Record<string, unknown>;
  for (const name of Object.keys(members))
    if (typeof members[name] === 'object') members[name] = inner(members[name]);
  return withComputed(copy, computed) as T;
}
