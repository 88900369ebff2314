import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';

const CLASS_TO_PLAIN = 1;

let transformer: { storage: MetadataStorage; instanceToPlain: (value: object) => object } | undefined;

/** At boot, so that importing the library loads nothing but its peers. */
export async function loadTransformer(): Promise<void> {
  if (transformer) return;
  const { instanceToPlain } = await import('class-transformer');
  // @ts-expect-error The package has types for this module, but not beside it.
  const { defaultMetadataStorage } = await import('class-transformer/cjs/storage.js');
  transformer = { storage: defaultMetadataStorage as MetadataStorage, instanceToPlain };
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
