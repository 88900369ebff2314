/** How many later items may be held while the oldest is still running. Past either limit, no new item starts. */
const MAX_ITEMS = 8192;
const MAX_CHARS = 4 * 1024 * 1024;

/** Works on several items at once, and gives each with its result in the order of the source. */
export async function* mapInOrder<Item extends { chars: number }, Result>(
  source: AsyncIterable<Item>,
  work: (item: Item) => Promise<Result>,
  concurrency: number,
): AsyncGenerator<[Item, Result]> {
  const window: { item: Item; result: Promise<Result>; ended: boolean }[] = [];
  let chars = 0;
  let running = 0;
  let wake: (() => void) | undefined;

  for await (const item of source) {
    const entry = { item, result: work(item), ended: false };
    const end = () => {
      entry.ended = true;
      running--;
      wake?.();
    };
    // A rejection is thrown below, when this item is the oldest.
    entry.result.then(end, end);
    window.push(entry);
    chars += item.chars;
    running++;

    while (window[0] && (window[0].ended || window.length >= MAX_ITEMS || chars >= MAX_CHARS)) {
      const oldest = window[0];
      window.shift();
      chars -= oldest.item.chars;
      yield [oldest.item, await oldest.result];
    }
    if (running >= concurrency) await new Promise<void>((resolve) => (wake = resolve));
  }
  for (const { item, result } of window) yield [item, await result];
}
