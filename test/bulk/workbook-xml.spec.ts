import { unzipSync, zipSync } from 'fflate';
import { shapeProblem } from '../../src/cli/bulk/shapes.js';
import { tryNormalize } from '../../src/service/catalog/index.js';
import { readInput } from './files.js';

const LINK = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
const links = (targets: Record<string, string>) =>
  `<Relationships>${Object.entries(targets)
    .map(([type, target]) => `<Relationship Id="${type}" Type="${LINK}/${type}" Target="${target}"/>`)
    .join('')}</Relationships>`;

const inline = (text) => `<c t="inlineStr"><is><t>${text}</t></is></c>`;

/** A workbook as programs other than Excel write it, with the sheet first and under a name of its own. */
function workbook(
  rows,
  { strings = '', format = 'General', id = 164, settings = '', rewrite = String, encoding = 'utf8' } = {},
) {
  const parts = {
    'xl/data.xml': `<worksheet><sheetData><row>${inline('note')}${inline('phone')}</row>${rows}</sheetData></worksheet>`,
    'xl/workbook.xml': `<workbook xmlns:r="${LINK}">${settings}<sheets><sheet name="A" r:id="worksheet"/></sheets></workbook>`,
    'xl/strings.xml': `<sst>${strings}</sst>`,
    'xl/styles.xml': `<styleSheet><numFmts><numFmt numFmtId="164" formatCode='${format}'/></numFmts>
      <cellStyleXfs><xf numFmtId="2"/></cellStyleXfs><cellXfs><xf numFmtId="0"/><xf numFmtId="${id}"/></cellXfs></styleSheet>`,
  };
  return zipSync({
    ...Object.fromEntries(
      Object.entries(parts).map(([name, xml]) => [name, Buffer.from(rewrite(xml), encoding)]),
    ),
    '_rels/.rels': Buffer.from(links({ officeDocument: '/xl/workbook.xml' })),
    'xl/_rels/workbook.xml.rels': Buffer.from(
      links({ worksheet: '/xl/Data.xml', sharedStrings: 'strings.xml', styles: 'styles.xml' }),
    ),
  });
}

const readRow = async (cell, options?: object) =>
  (await readInput(workbook(`<row>${cell}${inline('+14155552671')}</row>`, options)))[1];

const SHARED = '<c t="s"><v>0</v></c>';
const GUIDED = '<t>山田</t><rPh sb="0" eb="2"><t>ヤマダ</t></rPh><phoneticPr fontId="1"/>';
const withPrefix = (xml) => xml.replace(/<(\/?)(?=\w)/g, '<$1x:').replace('>', ' xmlns:x="urn:main">');
const styled = (number) => `<c s="1"><v>${number}</v></c>`;

test.each([
  ['a literal entity', inline('A&amp;amp;B &amp;lt;'), {}, 'A&amp;B &lt;'],
  ["a literal entity in a formula's result", '<c t="str"><f>C1</f><v>&amp;amp;</v></c>', {}, '&amp;'],
  ['a phonetic guide', SHARED, { strings: `<si>${GUIDED}</si>` }, '山田'],
  ['an inline phonetic guide', `<c t="inlineStr"><is>${GUIDED}</is></c>`, {}, '山田'],
  ['prefixed XML', SHARED, { strings: '<si><t>Peña</t></si>', rewrite: withPrefix }, 'Peña'],
  ['inline runs', '<c t="inlineStr"><is><r><t>São </t></r><r><t>João</t></r></is></c>', {}, 'São João'],
  ['indented XML', SHARED, { strings: '\n <si>\n  <t> a </t>\n </si>\n' }, ' a '],
  ['a CDATA section', inline('<![CDATA[a<b]]>'), {}, 'a<b'],
  ['text longer than a chunk', inline('ção'.repeat(10_000)), {}, 'ção'.repeat(10_000)],
  ['an ISO date', '<c t="d" s="1"><v>2026-03-01T10:30:00</v></c>', { id: 22 }, '2026-03-01 10:30:00'],
  ['a date from 1904', styled(44_620), { id: 14, settings: '<workbookPr date1904="1"/>' }, '2026-03-01'],
  ['a duration', styled(1.5), { format: '[h]:mm' }, '36:00:00'],
  ...[34, 35, 52, 55, 56, 71, 74, 81].map((id) => [
    `built-in format ${id}`,
    styled(45_000),
    { id },
    '2023-03-15',
  ]),
  ['an inline string with a value', '<c t="inlineStr"><v>1.0</v><is><t>1.</t></is></c>', {}, '1.'],
  ['an inline string with only a value', '<c t="inlineStr"><v>1.0</v></c>', {}, '1.0'],
  ['UTF-16', inline('Peña'), { rewrite: (xml) => `\uFEFF${xml}`, encoding: 'utf16le' }, 'Peña'],
  ['an amount', styled(1234), { format: '\\$#,##0' }, '1234'],
  ['an amount that is shown rounded', styled(12.75), { format: '0' }, '12.75'],
  ['a hidden number', styled(7), { format: ';;;' }, '7'],
  ['a format that is not valid', styled(7), { format: '0.0.0/0E' }, '7'],
  ['a number too large for its date format', styled(493_023_125_002), { id: 14 }, '493023125002'],
  ['a time', styled(0.4375), { id: 20 }, '10:30:00'],
  ["a CPF's mask", styled(1_234_567_890), { format: '000"."000"."000\\-00' }, '012.345.678-90'],
  ["a formula's error", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', {}, '#DIV/0!'],
  ["a formula's truth", '<c t="b"><f>1=1</f><v>1</v></c>', {}, 'TRUE'],
  ["a formula's empty text", '<c t="str"><f>""</f><v></v></c>', {}, ''],
])('%s is read as it was written', async (_case, cell, options, text) => {
  expect((await readRow(cell, options)).cells).toEqual([text, '+14155552671']);
});

/** What a job makes of this cell in the column of phone numbers. */
async function readPhone(cell, options = {}) {
  const [, row] = await readInput(workbook(`<row>${inline('a')}${cell}</row>`, options));
  if (row.kind !== 'data') return 'rejected';
  const problem = shapeProblem('phone', row.identifier, options.country ?? 'DE');
  return (!problem && tryNormalize('phone', row.identifier, options.country ?? 'DE')) || 'rejected';
}

test.each([
  ['\\+\\1\\ \\(000\\)\\ 000\\-0000', 4155552671],
  ['"+1 "000\\.000\\.0000', 4155552671],
  ['[&lt;=9999999]###\\-####;\\+\\1\\ \\(###\\)\\ ###\\-####', 4155552671],
  ['"+"General', 14155552671],
  ['+0;-0', 14155552671],
  ['\\+0_)', 14155552671],
  ['[Blue]"Tel: +"0', 14155552671],
  ['"+"@', 14155552671],
  ['0000000000000;@', 14155552671],
])('the format %s shows %d as a number of another country', async (format, value) => {
  expect(await readPhone(styled(value), { format })).toBe('+14155552671');
});

const raised = (text) => `<r><rPr><vertAlign val="superscript"/></rPr><t>${text}</t></r>`;
const runs = (...parts) => `<c t="inlineStr"><is>${parts.join('')}</is></c>`;
const BERLIN = '<r><t>+49 30 23125002</t></r>';

test.each([
  ['13 digits after a plus', styled(5511912345678), { format: '"+"General' }, '+5511912345678'],
  ['text after a plus', '<c t="str" s="1"><v>14155552671</v></c>', { format: '"+"@' }, '+14155552671'],
  ['a zero in the mask', styled(236618300), { format: '0000000000;@', country: 'IT' }, '+390236618300'],
  ['a raised digit', runs(BERLIN, raised('2')), {}, '+493023125002'],
  [
    'a shared string with a raised mark',
    SHARED,
    { strings: `<si>${BERLIN}${raised('1)')}</si>` },
    '+493023125002',
  ],
  ['a raised digit with a dot', runs(BERLIN, raised('2.')), {}, 'rejected'],
  ['a lowered digit', runs(BERLIN, raised('2').replace('super', 'sub')), {}, 'rejected'],
  ['a raised digit at the start', runs(raised('2'), '<r><t>3023125002</t></r>'), {}, 'rejected'],
  ['a lost zero', styled(236618300), { country: 'IT' }, 'rejected'],
  ['a plus before an amount', styled(14155552671), { format: '\\+#,##0' }, 'rejected'],
  ['a price', styled(3023125002), { format: '\\$0' }, 'rejected'],
  ['a hidden number', styled(3023125002), { format: ';;;' }, 'rejected'],
  ['a date', styled(45_000), { id: 14 }, 'rejected'],
  ['a date as its serial number', styled(45_000), {}, 'rejected'],
  ['a date after 2099', styled(94_103), { id: 14 }, 'rejected'],
  ['a number too large for its date format', styled(3023125002), { id: 14 }, 'rejected'],
  ['a number too large for a duration', styled(3023125002), { format: '[h]:mm' }, 'rejected'],
  ['an amount in thousands', styled(3023125002), { format: '#,##0,' }, 'rejected'],
  ['an amount in millions', styled(3023125002), { format: '0.0,,' }, 'rejected'],
  ['an area code in the format', styled(23125002), { format: '"30."0' }, '+493023125002'],
  ['a fraction', styled(30.2312501), {}, 'rejected'],
  ['a negative number', styled(-23_124_983), { format: '0;(0)' }, 'rejected'],
  ['a number taken for arithmetic', '<c><f>+4930231-2502</f><v>4927729</v></c>', {}, 'rejected'],
  ['a number taken for a product', '<c><f>+49*(30)*23125</f><v>33993750</v></c>', {}, 'rejected'],
  ["a table's total", '<c><f>SUBTOTAL(109,B1:B1)</f><v>3023125002</v></c>', {}, 'rejected'],
])('%s in the column of phone numbers', async (_case, cell, options, expected) => {
  expect(await readPhone(cell, options)).toBe(expected);
});

test.each([
  ['0.00', 159],
  ['#,##0.000', 361_897],
  ['[h]:mm', 19],
  ['[s]', 19],
])('%s shows %d as no tax number', async (format, value) => {
  const content = workbook(`<row><c/>${styled(value)}</row>`, { format });

  expect((await readInput(content, { kind: 'vat' }))[1].problem).toContain('a time or an amount');
});

test.each([
  ['a total', '<c><f>SUM(B1:B1)</f><v>6</v></c>', 'formula'],
  ['a formula with no result', '<c><f>A2</f></c>', 'formula'],
  ['an error', '<c t="e"><v>#N/A</v></c>', 'formula'],
  ['a date', styled(45_000), 'a date'],
  ['a fraction', '<c><v>1.6900000000000002</v></c>', 'an amount'],
])('%s is not checked as free text, and text that looks like a formula is', async (_case, cell, problem) => {
  const rows = [cell, inline('=A2'), inline('#NASA')].map((each) => `<row><c/>${each}</row>`).join('');

  expect((await readInput(workbook(rows, { id: 14 }), { kind: 'text' })).slice(1)).toMatchObject([
    { problem: expect.stringContaining(problem) },
    { identifier: '=A2' },
    { identifier: '#NASA' },
  ]);
});

test('a number that is shown with an exponent is not checked as free text', async () => {
  const content = workbook(`<row><c/>${styled(14_155_552_671)}</row>`, { format: '0.00E+00' });

  expect((await readInput(content, { kind: 'text' }))[1].problem).toContain('Format the column as text');
});

test.each(['0', 'General'])(
  'a number of over 15 digits in the format %s is not free text',
  async (format) => {
    const cells = [styled('4.89290024005183E+17'), styled(489_290_024_005_183), inline('4.8e+17')];
    const content = workbook(cells.map((cell) => `<row><c/>${cell}</row>`).join(''), { format });

    expect((await readInput(content, { kind: 'text' })).slice(1)).toMatchObject([
      { problem: expect.stringContaining('A spreadsheet rounded') },
      { identifier: '489290024005183' },
      { identifier: '4.8e+17' },
    ]);
  },
);

test.each(['0"@sms.example"', 'General\\@"sms.example"'])(
  'the format %s shows an address',
  async (format) => {
    const content = workbook(`<row><c/>${styled(493_023_125_002)}</row>`, { format });

    expect((await readInput(content, { kind: 'email' }))[1].identifier).toBe('493023125002@sms.example');
  },
);

test('a sheet is hidden only by the states that hide it', async () => {
  const read = (state) =>
    readRow('<c/>', { rewrite: (xml) => xml.replace('<sheet ', `<sheet state="${state}" `) });

  expect((await read('show')).identifier).toBe('+14155552671');
  await expect(read('veryHidden')).rejects.toThrow('no rows in any visible sheet. It has "A"');
});

test('a workbook in which damage has changed a digit is refused', async () => {
  const parts = unzipSync(workbook(`<row><c/>${inline('+14155552671')}</row>`));
  const bytes = Buffer.from(zipSync(parts, { level: 0 }));
  bytes.write('9', bytes.indexOf('2671'));

  await expect(readInput(bytes)).rejects.toThrow('is damaged');
});

test('a link to a table of strings that is not there does no harm', async () => {
  const { 'xl/strings.xml': _strings, ...parts } = unzipSync(
    workbook(`<row><c/>${inline('+14155552671')}</row>`),
  );

  expect((await readInput(zipSync(parts)))[1].identifier).toBe('+14155552671');
});

test.each(['\\R\\$\\ #,##0.00', 'dd/mm/yyyy', '[h]:mm'])(
  'the format %s is kept for the output',
  async (format) => {
    expect((await readRow(styled(1234.5), { format })).typed).toEqual([{ column: 0, value: 1234.5, format }]);
  },
);

test.each([
  ['a string that it lacks', `<row>${SHARED}</row>`],
  ['two cells in one place', '<row><c r="A2"><v>1</v></c><c r="A2"><v>2</v></c></row>'],
  ['a row past the last', '<row r="2000000"><c><v>1</v></c></row>'],
  ['broken XML', '<row><c><v>1</c></row>'],
])('a workbook with %s is refused', async (_case, rows) => {
  await expect(readInput(workbook(rows))).rejects.toThrow('is damaged');
});
