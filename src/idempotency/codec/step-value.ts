import { isDate, isMap, isNativeError, isPromise, isSet, isUint8Array } from 'node:util/types';
import { serializedForm } from './serialized-form.js';
import { computedMembersOf, copyOf, membersExcept, withComputed } from './plain-data.js';

const MAX_DEPTH = 200;

/** A class whose instances come back as instances. */
export interface KeptClass {
  name: string;
  target: unknown;
}

/** How instances of one of the app's classes are saved, and made again. */
// oxlint-disable-next-line typescript/no-explicit-any
export interface SavedClass<Instance = any, Saved = any> {
  type: abstract new (...args: never[]) => Instance;
  /** Stored with each instance, so it must stay the same from release to release. */
  name: string;
  save(instance: Instance): Saved;
  restore(saved: Saved): Instance;
}

/** A JSON scalar, or a tag followed by the parts of the value. */
type Encoded = null | boolean | number | string | [tag: string, ...parts: unknown[]];

/**
 * A step's result as JSON that keeps dates, bytes, big integers, maps, sets and the classes of the
 * app's entities. An entity that came back as a plain object would slip past its `@Exclude()`.
 */
export class StepValues {
  /** `flatten` gives the members to store for an instance of any other class. */
  constructor(
    private readonly dataSource: { entityMetadatas: readonly KeptClass[] },
    private readonly flatten: (instance: object) => object = serializedForm,
    private readonly registered: readonly SavedClass[] = [],
    private readonly isTolerant = false,
  ) {}

  /** Decodes an unknown class as plain data. The command needs this, since it has none of an app's classes. */
  tolerant(): StepValues {
    return new StepValues(this.dataSource, this.flatten, this.registered, true);
  }

  isRegistered(value: object): boolean {
    return this.registrationOf(value) !== undefined;
  }

  copy<T>(value: T): T {
    return copyOf(value, this.isEntity);
  }

  readonly isEntity = (value: object): boolean =>
    this.dataSource.entityMetadatas.some(({ target }) => target === value.constructor);

  /** Returns a codec of the same format that also restores instances of these classes. */
  keeping(classes: readonly KeptClass[], registered: readonly SavedClass[] = []): StepValues {
    return new StepValues(
      { entityMetadatas: [...this.dataSource.entityMetadatas, ...classes] },
      (instance) => instance,
      [...this.registered, ...registered],
    );
  }

  /** `seen` numbers arrays and objects in the order met, so that an entity may refer back to its parent. */
  encode(value: unknown, depth = 0, seen = new Map<object, number>()): Encoded {
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
    if (typeof value === 'number') return Number.isFinite(value) ? value : ['number', String(value)];
    if (typeof value === 'bigint') return ['bigint', String(value)];
    if (typeof value !== 'object') return ['undefined'];
    if (seen.has(value)) return ['seen', seen.get(value)];
    if (depth > MAX_DEPTH) throw new RangeError(`it is nested more than ${MAX_DEPTH} levels deep`);

    const inner = (item: unknown) => this.encode(item, depth + 1, seen);
    const membersOf = (source: object) => {
      seen.set(value, seen.size);
      return Object.fromEntries(Object.entries(source).map(([name, member]) => [name, inner(member)]));
    };
    const registration = this.registrationOf(value);
    if (registration) return ['class', inner(registration.save(value)), registration.name];
    if (Array.isArray(value)) {
      seen.set(value, seen.size);
      return ['array', Array.from(value, inner)];
    }
    if (isDate(value)) return ['date', inner(value.getTime())];
    if (isUint8Array(value)) return ['bytes', Buffer.from(value).toString('base64')];
    if (isMap(value)) return ['map', inner([...value])];
    if (isSet(value)) return ['set', inner([...value])];
    if (isPromise(value)) return ['undefined'];

    const plain = value.constructor === Object;
    const entity =
      !plain && this.dataSource.entityMetadatas.find(({ target }) => target === value.constructor);
    if (entity) {
      const computed = computedMembersOf(value);
      return ['entity', membersOf(membersExcept(value, computed)), entity.name, ...computed];
    }
    if ('toJSON' in value && typeof value.toJSON === 'function')
      return inner((value.toJSON as () => unknown)());
    if (plain) return ['object', membersOf(value)];
    if (isNativeError(value)) return ['object', membersOf({ name: value.name, message: value.message })];
    const tag = Object.prototype.toString.call(value);
    if (
      tag !== '[object Object]' ||
      Symbol.asyncIterator in value ||
      ('subscribe' in value && 'pipe' in value)
    ) {
      throw new TypeError(`it holds a ${value.constructor.name}. Return the data that you need from it`);
    }
    return ['object', membersOf(this.flatten(value))];
  }

  decode(encoded: unknown, seen: object[] = []): unknown {
    if (!Array.isArray(encoded)) return encoded;
    const [tag, part, className, ...computed] = encoded as [string, unknown, ...string[]];
    const fill = (target: object) => {
      seen.push(target);
      for (const [name, item] of Object.entries(part as object)) {
        const value = this.decode(item, seen);
        // A member may be named `__proto__`, or have a setter in its class.
        if (!(name in target)) (target as Record<string, unknown>)[name] = value;
        else
          Object.defineProperty(target, name, {
            value,
            writable: true,
            enumerable: true,
            configurable: true,
          });
      }
      return target;
    };
    switch (tag) {
      case 'undefined':
        return undefined;
      case 'number':
        return Number(part);
      case 'bigint':
        return BigInt(part as string);
      case 'seen':
        return seen[part as number];
      case 'array':
        return fill([]);
      case 'date':
        return new Date(this.decode(part) as number);
      case 'bytes':
        return Buffer.from(part as string, 'base64');
      case 'map':
        return new Map(this.decode(part, seen) as [unknown, unknown][]);
      case 'set':
        return new Set(this.decode(part, seen) as unknown[]);
      case 'object':
        return fill({});
      case 'entity': {
        const target = this.dataSource.entityMetadatas.find(({ name }) => name === className)?.target;
        if (!target && this.isTolerant) return fill({});
        if (typeof target !== 'function') throw new Error(`the entity ${className} no longer exists`);
        return withComputed(fill(Object.create(target.prototype as object) as object), computed);
      }
      case 'class': {
        const registration = this.registered.find(({ name }) => name === className);
        if (!registration && this.isTolerant) return this.decode(part, seen);
        if (!registration) throw new Error(`${className} is no longer in the option "classes"`);
        return registration.restore(this.decode(part, seen));
      }
      default:
        throw new Error('it has a format that this release does not know');
    }
  }

  /** A subclass that is registered too wins over its parent. */
  private registrationOf(value: object): SavedClass | undefined {
    const { registered } = this;
    return (
      registered.find(({ type }) => value.constructor === type) ??
      registered.find(({ type }) => value instanceof type)
    );
  }
}
