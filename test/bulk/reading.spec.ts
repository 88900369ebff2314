import { phones, readInput as read } from './files.js';

const SAMPLE = 'name,phone,note\nJosé,+14155552671,€5\nZoë,020 7946 0958,“vip”\n';
const LINES = SAMPLE.trimEnd().split('\n');
const withDelimiter = (delimiter) => SAMPLE.replaceAll(',', delimiter);
const utf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');
const windows1252 = (text) =>
  Buffer.from(text.replace('€', '\x80').replace('“', '\x93').replace('”', '\x94'), 'latin1');

test.each([
  ['UTF-8', Buffer.from(SAMPLE)],
  ['UTF-8 with a byte-order mark and CRLF', `\uFEFF${LINES.join('\r\n')}`],
  ['CR', LINES.join('\r')],
  ['mixed line ends', `${LINES[0]}\r\n${LINES[1]}\n${LINES[2]}\r\n`],
  ['"Unicode text"', utf16(withDelimiter('\t'))],
  ['UTF-16, big-endian', utf16(SAMPLE).swap16()],
  ['Windows-1252 with semicolons', windows1252(withDelimiter(';'))],
  ['bars', withDelimiter('|')],
  ['a sep= line', `sep=;\r\n${withDelimiter(';')}`],
  ['a sep= line with an unusual delimiter', `sep=~\n${withDelimiter('~')}`],
  ['every cell quoted', SAMPLE.replace(/[^,\n]+/g, '"$&"')],
  ['a space after each comma', SAMPLE.replace(/,([^,\n]+)/g, ', "$1"')],
  ['a title and empty rows', `Customers, 2026\n\n,,\n${LINES.join('\n\n,,\n')}\n\n`],
  ['a title that is the name of the column', `Phone,,\n2026,,\n${SAMPLE}`],
  ['a note that names the column', `Sorted by,phone\n${SAMPLE}`],
  ['commas above a semicolon header', `One, two, three, four, five\n${withDelimiter(';')}`],
  ['another letter case and padding', SAMPLE.replace('phone', ' PHONE\u00A0')],
  ['a repeated header', [LINES[0], LINES[1], LINES[0], LINES[2]].join('\n')],
  ['trailing delimiters', SAMPLE.replaceAll('€5', '€5,,')],
  ['numbers kept as text', SAMPLE.replace('+1', "'+1").replace('020 7946 0958', '"=""020 7946 0958"""')],
  [
    'pasted numbers',
    SAMPLE.replace('+14155552671', '\u202A+14155552671\u202C').replace('020 ', ' 020\u00A0'),
  ],
  ['a number saved as a float', SAMPLE.replace('2671', '2671.0')],
])('reads %s', async (_form, content) => {
  const work = (await read(content)).filter(({ kind }) => kind === 'data' || kind === 'bad');

  expect(work.map(({ identifier, cells }) => [cells[0], identifier, cells[2]])).toEqual([
    ['José', '+14155552671', '€5'],
    ['Zoë', '020 7946 0958', '“vip”'],
  ]);
});

test('the encoding is decided by the whole file, not by its start', async () => {
  const text = `name,phone\n${'Ann,+14155552671\n'.repeat(20_000)}José,+14155552672\n`;

  for (const content of [text, windows1252(text)]) expect((await read(content)).at(-1).cells[0]).toBe('José');
});

test.each(['José', 'Conceição', 'MUÑOZ', 'Straße', '€', 'Søren Ångström'])(
  'one %j among English words keeps its letters in both of the encodings that Excel saves',
  async (name) => {
    const text = `name;phone;note\r\n${name};1;the order and the customer\r\nAnn;2;in the shop\r\n`;

    for (const content of [text, windows1252(text)]) expect((await read(content))[1].cells[0]).toBe(name);
  },
);

test.each([
  ['that ends the file', 'phone;name\r\n1;José'],
  ['among letters that a chunk cuts in two', `phone;name\r\n1;${'ção'.repeat(9000)}`],
  ['beside another', 'phone;name\r\n1;CONCEIÇÃO Nº 1ª ¿Ñ?\r\n'],
])('an accent %s is kept', async (_case, text) => {
  const name = text.split(';').at(-1).trim();

  for (const content of [text, windows1252(text)]) expect((await read(content))[1].cells[1]).toBe(name);
});

test('a value is not taken for the name of a column, which would skip its row', async () => {
  const column = '+14155552671';

  await expect(read(`Ann,${column}\nBob,+14155552672\n`, { column })).rejects.toThrow('no header row');
});

test('reads the encoding that it is told', async () => {
  const rows = await read(Buffer.from('name,phone\n\xa3ukasz,+48221234567\n', 'latin1'), {
    encoding: 'cp1250',
  });

  expect(rows[1].cells[0]).toBe('Łukasz');
});

test('keeps line breaks and quotes inside cells', async () => {
  const rows = await read('note,phone\n"""Hi""\nthere",1\n5" disk,2\n"Bob" Smith,3\n');

  expect(rows.slice(1).map(({ cells }) => cells[0])).toEqual(['"Hi"\nthere', '5" disk', '"Bob" Smith']);
});

test.each([
  ['an address', 'Ann,+14155552671,"1 High St\nLeeds, UK, LS1"'],
  ['an address with no spaces', 'Ann,+14155552671,"1 High St\nLeeds,UK,LS1"'],
  ['a note with numbers', 'Ann,+14155552671,"Rang twice.\nTry later, 020 7946 0958, or write"'],
  ['two numbers', 'Ann,"+14155552671\n+14155552672",x'],
])('%s in a cell of several lines is one row', async (_case, line) => {
  expect(await read(`name,phone,note\n${line}\n`)).toHaveLength(2);
});

test.each([
  ['a note', 'Ann,+14155552671,"Bud\nBob,+14155552672,\nCy,+14155552673,pot 7"'],
  ['ditto marks', 'Ann,+14155552671,"\nBob,+14155552672,"'],
  ['ditto marks before the column', '",+14155552671,a\r\n",+14155552672,b'],
  ['quotes in two columns', '"Ann,+14155552671,a\nBob,+14155552672,7"'],
  ['a note after a quoted name', '"Lee, Ann",+14155552671,"Bud, the dog\nBob,+14155552672,7"'],
  ['a first row with no number', 'Ann,,"\nBob,+14155552672,"'],
  ['a last row with no number', '",+14155552671,a\n",N/A,b'],
  ['rows that are all short', '",+14155552671\nBob,+14155552672\n",+14155552673'],
  ['short rows', 'Ann,+14155552671,"Bud\nBob,+14155552672\nCy,+14155552673,7"'],
])('stray quotes that pair up stop the job: %s', async (_case, lines) => {
  await expect(read(`Title\nname,phone,note\nZoë,+14155552670,\n${lines}\n`)).rejects.toThrow(
    /Row 4 .* quote/,
  );
});

test('a row of free text with no identifier may have a note of several lines', async () => {
  expect(await read('phone,note\n,"one\ntwo"\n', { kind: 'text' })).toHaveLength(2);
});

test('the first of two headers counts, whatever stands below it', async () => {
  const rows = await read('name,phone\nAnn,none\nBob,+14155552671\nName,Phone\nCy,+14155552672\n');

  expect(rows.map(({ kind }) => kind)).toEqual(['header', 'bad', 'data', 'other', 'data']);
});

test('an address that a damaged byte elsewhere has garbled is not checked', async () => {
  const good = Buffer.from('email\njosé@example.com\n用户@example.com\nann@example.com\n');
  const content = Buffer.concat([good, windows1252('conceição@example.com\n')]);
  const rows = await read(content, { column: 'email', kind: 'email' });

  expect(rows.slice(1).map(({ problem, identifier }) => problem ?? identifier)).toEqual([
    expect.stringContaining('UTF-8'),
    expect.stringContaining('UTF-8'),
    'ann@example.com',
    'conceição@example.com',
  ]);
});

test('stray quotes in a single column stop the job', async () => {
  await expect(read(`phone\n"${phones(9).join('\n')}"\n`)).rejects.toThrow(/Row 2 .* quote/);
});

test('a stray NUL stays in its cell, and does not make the file binary', async () => {
  const rows = await read('name,phone\nA\0nn,+14155552671\nBob,+1415\u00005552672\nCy,+14155552673\n');

  expect(rows.slice(1).map(({ cells, identifier }) => [cells[0], identifier])).toEqual([
    ['A\0nn', '+14155552671'],
    ['Bob', '+1415\u00005552672'],
    ['Cy', '+14155552673'],
  ]);
});

test('an exact name chooses between columns that differ only in case', async () => {
  expect((await read('Phone,phone\n1,2\n'))[1].identifier).toBe('2');
});

test.each([
  ['Ann,', 'missing'],
  ['Ann', 'missing'],
  ['Ann,N/A', 'missing'],
  ['Ann,-', 'missing'],
  ['Ann,1.41556E+10', 'rounded'],
  ['Ann,"1,41556E+10"', 'rounded'],
  ['Ann,#NAME?', 'formula'],
  ['Ann,=A1', 'formula'],
  ['Lee, Ann,+14155552671', 'shifted'],
])('marks the row %j and reads on', async (line, problem) => {
  const [, bad, good] = await read(`name,phone\n${line}\nBob,+14155552672\n`);

  expect(bad.problem).toContain(problem);
  expect(good.identifier).toBe('+14155552672');
});

test.each([
  ['a workbook that is cut short', Buffer.from('504b030414000600', 'hex'), 'is damaged'],
  ['an old workbook', Buffer.from('d0cf11e0a1b11ae1', 'hex'), 'workbook'],
  ['an empty file', '\uFEFF\r\n', 'is empty'],
  ['UTF-16 with no mark', Buffer.from('name,phone\n', 'utf16le'), '--encoding utf-16le'],
  ['damaged UTF-8', Buffer.from('\xef\xbb\xbfphone\n\xff\n', 'latin1'), 'not utf-8 text'],
  ['a missing column', 'name;mobile\nAnn;1\n', 'seems to be "name", "mobile"'],
  ['no header', 'Ann,+14155552671\nBob,+14155552672\n', /no header row: "\+14155552671" is a value/],
  ['no header above addresses', 'ann@example.com\nbob@example.com\n', 'no header row'],
  ['two columns of one name', 'phone,name,phone\n1,Ann,2\n', 'Columns 1 and 3'],
  ['a quote that never closes', 'name,phone\nAnn,1\n"Bob,2\nCy,3\n', /Row 3 .* not closed/],
  ['a quote that swallows rows', 'name,phone\n"Ann,1\nBob,2\n"Cy",3\n', /Row 2 .* not closed/],
  ['a huge row', `name,phone\nAnn,1\n${'x'.repeat(1_100_000)},2\n`, /Row 3 .* over 1 MiB/],
])('refuses %s and says why', async (_case, content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test('free text is only trimmed', async () => {
  const values = ['None', '1e5', '1234567.0', 'a  b', '👨\u200D🎨'];
  const rows = await read(`phone\n${values.join(' \n')}`, { kind: 'text' });

  expect(rows.slice(1).map(({ identifier }) => identifier)).toEqual(values);
});
