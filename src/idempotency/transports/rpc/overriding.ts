/** A view of `target` with some members replaced. Everything else, writes included, goes to `target`. */
export function overriding<T extends object>(target: T, members: Partial<T>): T {
  return new Proxy(target, {
    get: (_target, name) => Reflect.get(Object.hasOwn(members, name) ? members : target, name),
  });
}
