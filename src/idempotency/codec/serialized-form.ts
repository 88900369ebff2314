import { transformer } from '../optional-packages.js';

const CLASS_TO_PLAIN = 1;

/**
 * Applies `@Exclude()` and `@Transform()` to an instance that is about to be stored as plain data, because no
 * serializer can apply them once its class is lost. Any other object is returned as it is.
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
