import { StringTable } from '../../src/cli/bulk/string-table.js';

test('gives every string back, packed or not, and nothing for any other index', () => {
  const texts = Array.from({ length: 2500 }, (_, index) =>
    ['', `Conceição ${index}`, '😀', '\ufeff東京 '][index % 4]!.repeat(1 + (index % 3)),
  );
  const table = new StringTable();
  for (const text of texts) table.add(text);

  expect(texts.map((_, index) => table.get(index))).toEqual(texts);
  expect([-1, 0.5, NaN, 2500].map((index) => table.get(index))).toEqual(Array(4).fill(undefined));
});
