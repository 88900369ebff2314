/** Keeps a statement about many accounts far inside its deadline, however many there are. */
const GROUP_SIZE = 200;

/** Tables are indexed by account first, so naming a group of accounts turns a scan into look-ups. */
export function inGroups<T>(items: readonly T[], size = GROUP_SIZE): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}
