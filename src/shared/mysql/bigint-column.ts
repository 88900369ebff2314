import type { ColumnOptions } from 'typeorm';

/** A BIGINT that is a `bigint` in the entity, so that money never passes through a float. */
export function bigintColumn(name: string): ColumnOptions {
  return {
    name,
    type: 'bigint',
    transformer: { from: (text: string) => BigInt(text), to: (value?: bigint) => value?.toString() },
  };
}
