import { readdirSync } from 'node:fs';
import { countryOf } from '../../src/cli/bulk/countries.js';
import { openTable } from '../../src/cli/bulk/open-table.js';
import { shapeProblem } from '../../src/cli/bulk/shapes.js';
import { normalizedSubject } from '../../src/cli/bulk/subject.js';
import { survey } from '../../src/cli/bulk/survey.js';
import { run, startBulk } from './command.js';
import { column, list, phones, saveInput } from './files.js';
import { useService } from './service.js';

const { fixture, vendor, prepare } = await useService();

async function surveyOf(content, kind, fallback?: string) {
  return survey(await openTable(saveInput(content).file, { column: 'phone' }), 0, kind, {
    column: undefined,
    fallback,
  });
}

test.each([
  ['mailbox', ['ana@example.com', 'Ana@example.com', 'ANA@EXAMPLE.COM', 'Ana <ana@example.com>']],
  ['line', ['+1 415 555 2671', '(415) 555-2671', '+14155552671', '415.555.2671']],
])('the spellings of one identifier for %s are charged once', async (product, spellings) => {
  const job = await prepare(list(spellings), { products: [product] });

  for (const concurrency of ['1', '64']) {
    const result = await run(
      job,
      '--country',
      'US',
      '--job',
      concurrency,
      '--concurrency',
      concurrency,
      '--overwrite',
    );
    expect(result).toMatchObject({ rows: { done: 4 }, replays: 3, spent: '0.01' });
  }
  expect(column(job, 'phone')).toEqual(spellings);
  expect(await fixture.charges(job.account, product)).toBe(2);
});

test.each([
  ['XAXX010101000', 'MX', 'MXXAXX010101000'],
  ['DEMA800101AB1', 'MX', 'MXDEMA800101AB1'],
  ['MXA800101AB1', 'MX', 'MXMXA800101AB1'],
  ['CPF 111.444.777-35', 'BR', 'BR11144477735'],
  ['DE.ABC.345/0001-00', 'BR', 'BRDEABC345000100'],
])('%s with --country %s is sent with that prefix, as %s', (typed, country, identifier) => {
  expect(normalizedSubject('vat', typed, country)).toEqual({ identifier });
});

test('a cell that is no attempt at an identifier is rejected for free', async () => {
  const input = 'name,phone,city\nAna,ana@example.com,York\nBob,Leeds\nCy,cy@example,Bath\n,Total,';
  const job = await prepare(input, { products: ['mailbox'] });

  expect(await run(job)).toMatchObject({ code: 0, spent: '0.02' });
  expect(column(job, 'onceover_status')).toEqual(['done', 'rejected', 'done', 'rejected']);
});

test.each([
  ['phone', 'DE', ['Total', '40', '10115'], ['030 1234', '+49 30 1']],
  ['phone', 'AD', ['Leeds'], ['712 345']],
  ['iban', undefined, ['Total', 'Leeds'], ['DE89 3704 0044 0532 0130']],
  ['vat', 'RO', ['Total', '18'], ['19', '18547291']],
])('%s in %s: %j are no attempts, and %j are', (kind, country, others, attempts) => {
  expect([...others, ...attempts].filter((text) => !shapeProblem(kind, text, country))).toEqual(attempts);
});

describe('countries', () => {
  const input = [
    'phone,País',
    '11 2345-6789,Argentina',
    '11 2345-6789,brasil',
    '11 2345-6788,',
    '55 1234 5678,MEX',
    '11 2345-6787,+54',
    '11 2345-6786,Atlantis',
    '+44 20 7946 0958,Atlantis',
  ].join('\n');

  test("--country-column reads each number in its row's country, and --country fills the gaps", async () => {
    const job = await prepare(input);

    expect(await run(job, '--country-column', 'país', '--country', 'BR')).toMatchObject({ spent: '0.06' });
    expect(column(job, 'onceover_identifier')).toEqual([
      '+541123456789',
      '+551123456789',
      '+551123456788',
      '+525512345678',
      '+541123456787',
      '',
      '+442079460958',
    ]);
    expect(column(job, 'onceover_note')[5]).toContain('"Atlantis" is not a known country');
  });

  test('--country alone stops at a column of countries, and names it', async () => {
    const job = await prepare(input);

    expect(await run(job, '--country', 'BR')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/row 2 has "Argentina".*--country-column "País"/),
    });
    expect(vendor.calls).toEqual([]);
  });

  const beside = (name, cells, number = '11 2345-6789') =>
    `phone,${name}\n${cells.map((cell) => `${number},${cell}`).join('\n')}`;

  test.each([
    ['Country code', ['AR']],
    ['DDI', ['55', '54']],
    ['origem', ['Brasil', 'Argentina', 'outro']],
    ['cc', ['BR', 'BR', 'AR']],
    ['country', [...Array(2000).fill('BR'), 'Chile']],
  ])('the column %j is evident', async (name, cells) => {
    await expect(surveyOf(beside(name, cells), 'phone', 'BR')).rejects.toThrow(`--country-column "${name}"`);
  });

  test.each([
    ['states', beside('UF', ['PE', 'BA', 'ES', 'MG'])],
    ['first names', beside('name', ['Georgia', 'Ana', 'Rui', 'Chad', 'Eva'])],
    ['ids', beside('id', ['1', '7', '54'])],
    ['the same country', beside('country', ['Brazil', 'BR', 'N/A'])],
    ['countries of numbers that name their own', beside('country', ['Argentina'], '+54 11 2345-6789')],
  ])('a column of %s does not stop the plan', async (_case, content) => {
    expect((await surveyOf(content, 'phone', 'BR')).rows).toBeGreaterThan(0);
  });

  test.each([
    ['US', ['us', 'USA', 'U.S.A.', 'United States', 'Estados Unidos', 'EUA', 'EE. UU.']],
    ['MX', ['México', 'MEXICO']],
    ['GB', ['UK', 'Reino Unido', 'Great Britain']],
    ['DE', ['Alemanha', 'Alemania', 'Deutschland', 'DEU']],
    [undefined, ['Congo', 'ZZ', 'Europe']],
  ])('%s is the country of %j', (code, names) => {
    expect(names.map(countryOf)).toEqual(names.map(() => code));
  });
});

describe('the wrong column', () => {
  const names = Array.from({ length: 300 }, (_, row) => ['Ana Souza', 'José Peña', 'Li Wei'][row % 3]);

  test('stops a job with --yes before it spends', async () => {
    const job = await prepare(list(names), { products: ['mailbox'] });

    expect(await run(job)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(
        /"phone" does not seem to hold e-mail addresses: 300 of its 300.*Ana Souza/,
      ),
    });
    expect([vendor.calls, readdirSync(job.folder)]).toEqual([[], ['people.csv']]);
  });

  test('can still be checked by someone who has read the warning', async () => {
    const { child, exited } = startBulk(await prepare(list(['+1 4']), { products: ['line'] }));
    child.stdin.end('y\n');

    expect(await exited).toMatchObject({ code: 0, stderr: expect.stringContaining('Warning:') });
  });

  test.each([
    ['phone', names],
    ['phone', ['1', '2', '1042']],
    ['phone', ['2026-01-15', '15/01/2026 10:30']],
    ['phone', ['ana19900101@example.com']],
    ['email', phones(3)],
    ['iban', phones(3)],
    ['vat', [...names, 'DE136695976']],
  ])('is seen by %s products, in case %#', async (kind, values) => {
    expect((await surveyOf(list(values), kind)).wrongColumn).toContain('does not seem to hold');
  });

  test.each([
    ['phone', ['Ana', 'Bob', '11 2345-6789']],
    ['email', ['ana@', 'no address', 'bob@example']],
    ['iban', ['gb82 west 1234 5698 7654 32']],
    ['vat', ['XAXX010101000', '111.444.777-35']],
    ['text', names],
  ])('is not seen in a poor list for %s products', async (kind, values) => {
    expect((await surveyOf(list(values), kind)).wrongColumn).toBeUndefined();
  });
});
