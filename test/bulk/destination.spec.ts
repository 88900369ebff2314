import { appendFileSync, linkSync, lstatSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { Destination } from '../../src/cli/bulk/destination.js';
import { saveInput } from './files.js';

let folder, file, out;
beforeEach(() => {
  ({ folder, file, out } = saveInput('phone\n1\n'));
});

const inspect = ({ work = 'work', overwrite = false } = {}) =>
  Destination.inspect({ file, out, overwrite }, work);
const content = (path = out) => readFileSync(path, 'utf8');

async function draft(text, options) {
  const destination = await inspect(options);
  await destination.begin({
    products: [],
    retentionDays: options?.retentionDays ?? 30,
    serviceTimeMs: Date.now(),
  });
  destination.write(text);
  return destination;
}

function finish(destination, progress) {
  return destination
    .publish({ complete: true, answered: 5, retries: 0, ...progress })
    .finally(() => destination.close());
}

test.each([
  ['its own name', () => (out = `${folder}/./people.csv`)],
  ['a symbolic link', () => symlinkSync(file, out)],
  ['a hard link', () => linkSync(file, out)],
  ['the name of the draft', () => linkSync(file, `${out}.onceover-draft`)],
])('never writes to the input through %s', async (_case, arrange) => {
  arrange();

  await expect(inspect({ overwrite: true })).rejects.toThrow('would overwrite the input');
});

test.each([
  ['', 'is not a file'],
  ['missing/results.csv', 'does not exist'],
  ['results.xls', '.xlsx or a .csv name'],
])('refuses the output %j', async (name, message) => {
  out = join(folder, name);

  await expect(inspect()).rejects.toThrow(message);
});

test('replaces an unrelated file only when told to, and keeps its mode', async () => {
  writeFileSync(out, 'precious', { mode: 0o600 });
  await expect(inspect()).rejects.toThrow('this job did not write it');

  await finish(await draft('results', { overwrite: true }));
  expect(content()).toBe('results');
  expect(statSync(out).mode & 0o777).toBe(0o600);
});

test("replaces its own output, but not another job's, nor one that was edited", async () => {
  await finish(await draft('first'));
  await finish(await draft('second'));
  expect(content()).toBe('second');

  await expect(inspect({ work: 'other work' })).rejects.toThrow('this job did not write it');
  appendFileSync(out, ', with notes');
  await expect(inspect()).rejects.toThrow('was changed after this job wrote it');
});

test('leaves alone a file that appears while the job runs', async () => {
  const destination = await draft('results');
  writeFileSync(out, 'precious');

  await expect(finish(destination)).rejects.toThrow('changed while the job ran');
  expect(content()).toBe('precious');
});

test('a run that stops early does not replace a fuller output', async () => {
  await finish(await draft('full'));

  expect(await finish(await draft('short'), { complete: false, stoppedEarly: true, answered: 2 })).toBe(
    false,
  );
  expect(content()).toBe('full');
  expect(readdirSync(folder).sort()).toEqual(['people.csv', 'results.csv', 'results.csv.onceover']);
});

test('of two runs at once, only the later one publishes', async () => {
  const earlier = await draft('earlier');
  const later = await draft('later');

  await expect(finish(earlier)).rejects.toThrow('Another run');
  await finish(later);
  expect(content()).toBe('later');
});

test('writes through a link to some other file', async () => {
  const target = join(folder, 'target.csv');
  writeFileSync(target, '');
  symlinkSync(target, out);
  await finish(await draft('results'));

  expect(content(target)).toBe('results');
  expect(lstatSync(out).isSymbolicLink()).toBe(true);
});

test.each([
  [[30], 28.9, 29.1],
  [[2], 1.7, 1.9],
  [[2, 30], 1.7, 1.9],
  [[30, 2], 1.7, 1.9],
])(
  'after runs with keys that last %j days, resumes on day %d and not on day %d',
  async (runs, early, late) => {
    for (const retentionDays of runs) await (await draft('killed', { retentionDays })).close();
    const start = Date.now();
    const clock = jest.spyOn(Date, 'now');
    try {
      clock.mockReturnValue(start + early * 86_400_000);
      expect((await inspect()).record.resumed).toBe(true);
      clock.mockReturnValue(start + late * 86_400_000);
      await expect(inspect()).rejects.toThrow('paid for again');

      await finish(await draft('anew', { overwrite: true }));
      expect((await inspect()).record.resumed).toBe(true);
    } finally {
      clock.mockRestore();
    }
  },
);
