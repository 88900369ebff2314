import { setTimeout as sleep } from 'node:timers/promises';
import { POLL_MS } from '../../src/idempotency/durations.js';
import { built } from '../support/build.js';
import { send } from '../support/http.js';
import { eventually, newKey, useDatabase } from '../support/library-app.js';
import { startProgram } from '../support/program.js';

const site = useDatabase();
let url: string;

beforeAll(async () => {
  await site.database.query('CREATE TABLE orders (id INT)');
  const files = ['--import', built('test/library/traced/spans.ts'), built('test/library/traced/app.ts')];
  const app = startProgram([process.execPath, ...files], { env: { DATABASE_URL: site.database.url } });
  site.closeLater({ close: () => app.stop('SIGKILL') });
  url = (await app.waitFor(/Listening on (\S+)\n/))[1];
});

const takeSpans = async () => (await send(`${url}/spans`)).json;
const outcomesOf = (spans) => spans.flatMap(({ attributes }) => attributes['onceover.outcome'] ?? []);
const writesOf = (spans) =>
  spans.filter(({ attributes }) => /^(INSERT|UPDATE|DELETE)/.test(attributes['db.query.text']?.trim()));

beforeEach(takeSpans);

it.each(['plain', 'transactional'])('a %s route works under the instrumentation of Nest', async (route) => {
  const key = newKey();
  const statuses = [];
  for (const sending of [{}, {}, { body: { other: 1 } }, { key: 'k'.repeat(200) }])
    statuses.push((await send(`${url}/${route}`, { key, body: {}, ...sending })).status);
  expect(statuses).toEqual([201, 201, 409, 400]);

  const spans = await takeSpans();
  expect(outcomesOf(spans)).toEqual(['executed', 'replayed', 'conflict', 'key_invalid']);
  const request = spans.find(({ attributes }) => attributes['onceover.outcome'] === 'executed');
  expect(request.name).toBe(`Shop.${route}`);
  // The app's one statement is in its request's trace, and none of ours is anywhere.
  expect(writesOf(spans).map(({ traceId }) => traceId)).toEqual([request.traceId]);
  expect(JSON.stringify(spans)).not.toMatch(new RegExp(`onceover_keys|secret-account|${key}`));
});

it('names the other outcomes', async () => {
  const sending = { key: newKey(), body: { ms: 1000 } };
  await Promise.all([send(`${url}/plain`, sending), send(`${url}/plain`, sending)]);
  for (const route of ['plain', 'transactional', 'job', 'job']) await send(`${url}/${route}`);
  expect(outcomesOf(await takeSpans()).join(' ')).toBe(
    'in_progress executed key_required no_key executed replayed',
  );
});

it.each(['deferred', 'recovered'])(
  'gives %s work a trace of its own, linked to its request',
  async (route) => {
    await send(`${url}/${route}`, { key: newKey() });
    const spans = [];
    const own = await eventually(async () => {
      spans.push(...(await takeSpans()));
      return spans.find(({ name }) => name === `later.${route}`);
    });
    const { traceId, spanId } = spans.find(({ name }) => name === route);
    expect(own.links).toMatchObject([{ context: { traceId, spanId } }]);
    expect(own.traceId).not.toBe(traceId);
    expect(writesOf(spans).map((span) => span.traceId)).toEqual([own.traceId]);
  },
);

it('makes no span while the app is idle', async () => {
  await sleep(POLL_MS + 500);
  expect(await takeSpans()).toEqual([]);
});
