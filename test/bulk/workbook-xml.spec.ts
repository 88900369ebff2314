import { zipSync } from 'fflate';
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
  { strings = '', format = 'General', id = 164, settings = '', rewrite = String } = {},
) {
  const parts = {
    'xl/data.xml': `<worksheet><sheetData><row>${inline('note')}${inline('phone')}</row>${rows}</sheetData></worksheet>`,
    'xl/workbook.xml': `<workbook xmlns:r="${LINK}">${settings}<sheets><sheet name="A" r:id="worksheet"/></sheets></workbook>`,
    'xl/strings.xml': `<sst>${strings}</sst>`,
    'xl/styles.xml': `<styleSheet><numFmts><numFmt numFmtId="164" formatCode='${format}'/></numFmts>
      <cellStyleXfs><xf numFmtId="2"/></cellStyleXfs><cellXfs><xf numFmtId="0"/><xf numFmtId="${id}"/></cellXfs></styleSheet>`,
  };
  return zipSync({
    ...Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, Buffer.from(rewrite(xml))])),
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
  ['a time', styled(0.4375), { id: 20 }, '10:30:00'],
  ["a CPF's mask", styled(1_234_567_890), { format: '000"."000"."000\\-00' }, '012.345.678-90'],
  ["a formula's error", '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', {}, '#DIV/0!'],
  ["a formula's truth", '<c t="b"><f>1=1</f><v>1</v></c>', {}, 'true'],
  ["a formula's empty text", '<c t="str"><f>""</f><v></v></c>', {}, ''],
])('%s is read as it was written', async (_case, cell, options, text) => {
  expect((await readRow(cell, options)).cells).toEqual([text, '+14155552671']);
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
