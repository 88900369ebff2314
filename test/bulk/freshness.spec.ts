import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DAY_MS } from '../../src/shared/time.js';
import { ended, run, startBulk, UNATTENDED } from './command.js';
import { column, list, phone, phones, saveInput } from './files.js';
import { useService, verdict } from './service.js';

const { fixture, vendor, prepare, runUntil, signalAfter } = await useService();

/** Starts the command with its clock so many days ahead. */
function startLater(days, job, ...flags) {
  const shift = `const Real = Date, ahead = () => Real.now() + ${days * DAY_MS};
    globalThis.Date = class extends Real { static now = ahead; constructor(time = ahead()) { super(time) } }`;
  return startBulk(
    job,
    [...UNATTENDED, ...flags],
    ['--import', `data:text/javascript,${encodeURIComponent(shift)}`],
  );
}

const runLater = (days, job, ...flags) => ended(startLater(days, job, ...flags));

/** The service tells its time in whole seconds, and a job takes the answers of its own second for its own. */
const nextSecond = () => new Promise((resolve) => setTimeout(resolve, 1050 - (Date.now() % 1000)));

async function checkOnce(content, options?: object) {
  const job = await prepare(content, options);
  await run(job);
  await nextSecond();
  vendor.respond = () => verdict('invalid');
  return job;
}

test('a new job asks again for the products whose lifetime and a day have passed, and only those', async () => {
  const job = await checkOnce(list(phones(2)), { products: ['line', 'cached'] });
  const newFile = () => ({ ...job, ...saveInput(list(phones(2))) });

  expect(await runLater(0.99, newFile())).toMatchObject({ replays: 2, spent: '0' });

  // The lifetime of `line` is zero, and that of `cached` an hour.
  const next = newFile();
  expect(await runLater(1.02, next)).toMatchObject({ replays: 0, spent: '0.02' });
  expect([column(next, 'line_verdict')[0], column(next, 'cached_verdict')[0]]).toEqual(['invalid', 'valid']);
  expect(await runLater(5, next)).toMatchObject({ replays: 2, spent: '0' });
});

test('a finished job replays as long as its file is the same, and a new file in its place is a new job', async () => {
  const job = await checkOnce(list(phones(2)));

  expect(await runLater(21, job)).toMatchObject({ replays: 2, spent: '0' });

  appendFileSync(job.file, `${phone(2)}\n`);
  expect(await runLater(21, job)).toMatchObject({ code: 0, spent: '0.03' });
  expect(column(job, 'line_verdict')).toEqual(['invalid', 'invalid', 'invalid']);
});

test('a job that asks again is safe to kill, and says when the old keys that it relies on expire', async () => {
  const old = await checkOnce(list(phones(150)));
  const job = { ...old, ...saveInput(list(phones(150))) };

  await signalAfter(startLater(21, job), 70, 'SIGKILL');
  expect(await runLater(31, job)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('paid for again'),
  });
  expect(await runLater(28, job)).toMatchObject({ code: 0, verdicts: { line: { invalid: 150 } } });

  expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([300, 300]);
});

test('--fresh bypasses the cache and earlier answers, and is as safe to kill', async () => {
  const job = await checkOnce(list([...phones(150), phone(0)]), { products: ['cached'] });
  const charges = () => fixture.charges(job.account, 'cached');

  await runUntil(job, 70, 'SIGKILL', '--fresh');
  const result = await run(job, '--fresh');

  expect(result).toMatchObject({ code: 0, cache_hits: 0, verdicts: { cached: { invalid: 151 } } });
  expect(await charges()).toBe(300);

  expect(await run(job)).toMatchObject({ spent: '0', verdicts: { cached: { invalid: 151 } } });
  rmSync(`${job.out}.onceover`);
  expect(await run(job, '--fresh', '--overwrite')).toMatchObject({ spent: '0' });
});

test('--fresh asks again for another output, or a day after it finished', async () => {
  const job = await prepare(list([phone(900)]), { products: ['cached'] });
  const asked = { code: 0, cache_hits: 0, spent: '0.002' };
  expect(await run(job, '--fresh')).toMatchObject(asked);

  expect(await run({ ...job, out: join(job.folder, 'other.csv') }, '--fresh')).toMatchObject(asked);
  await nextSecond();
  expect(await runLater(0.9, job, '--fresh')).toMatchObject({ spent: '0' });
  expect(await runLater(1.1, job, '--fresh')).toMatchObject(asked);
  expect(vendor.calls).toHaveLength(3);
});
