import { asText, CsvWriter } from '../../src/cli/bulk/csv-output.js';

test.each([
  '=1+1',
  '=HYPERLINK("http://example.com")',
  "+cmd|' /C calc'!A0",
  "-2+3+cmd|' /C calc'!A0",
  '@SUM(A1)',
  '+X1',
  '\t=1',
  '\r=1',
  '  =1',
  '＝1',
  '+1\n=2',
])('%j is kept as text', (cell) => {
  expect(asText(cell)).toBe(`'${cell}`);
});

test.each([
  '+14155552671',
  '+1 (415) 555-2671',
  '+49\u00A030/123456',
  '+1 415 555 2671 ext. 12',
  '-20.25',
  '-1,5 €',
  '-1e-5',
  '-',
  'a@example.com',
])('%j is left alone', (cell) => {
  expect(asText(cell)).toBe(cell);
});

test.each([
  [';', 'out.csv', 'a;"b,=c"\r\n'],
  ['\t', 'out.csv', 'a,"b,=c"\r\n'],
  ['\t', 'out.txt', 'a\t"b,=c"\r\n'],
  [',', 'out.tsv', 'a\t"b,=c"\r\n'],
])('input split by %j is written to %s as a spreadsheet expects', async (delimiter, path, text) => {
  const written = [];
  const writer = new CsvWriter((data) => written.push(data), path, delimiter);
  writer.add(['a', 'b,=c']);
  await writer.end();

  expect(written.join('')).toBe(`\uFEFF${text}`);
});
