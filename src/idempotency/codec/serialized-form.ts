import { loadClassTransformer, type Transformer } from '../optional-packages.js';

const CLASS_TO_PLAIN = 1;

let transformer: Transformer | undefined;

/** At boot, because an optional package can only be imported asynchronously. */
export async function loadTransformer(): Promise<void> {
  transformer ??= await loadClassTransformer();
}

/**
 * An instance whose class is about to be lost, with its `@Exclude()` and `@Transform()` applied: no
 * serializer can apply them afterwards. Any other object stays as it is.
 */
export function serializedForm(value: object): object {
  if (!transformer) return value;
  const { storage, instanceToPlain } = transformer;
  const type = value.constructor;
  const decorated =
    typeof type === 'function' &&
    (storage.getStrategy(type) !== 'none' ||
      storage.getExcludedMetadatas(type).length > 0 ||
      storage.getExposedMetadatas(type).length > 0 ||
      Object.keys(value).some(
        (name) => storage.findTransformMetadatas(type, name, CLASS_TO_PLAIN).length > 0,
      ));
  return decorated ? instanceToPlain(value) : value;
}
