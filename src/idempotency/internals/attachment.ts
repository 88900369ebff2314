/**
 * Like a `WeakMap`, but the value is kept on the key. V8's quick collections hold on to a `WeakMap`'s values,
 * so one that leads back to its key keeps a whole request alive until a full collection.
 */
export class Attachment<Key extends object, Value> {
  private readonly name = Symbol('onceover');

  get(key: Key): Value | undefined {
    return (key as Record<symbol, Value | undefined>)[this.name];
  }

  set(key: Key, value: Value | undefined): void {
    (key as Record<symbol, Value | undefined>)[this.name] = value;
  }
}
