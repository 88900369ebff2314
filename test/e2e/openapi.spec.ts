import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Validator } from '@seriousme/openapi-schema-validator';
import { scratchFolder } from '../support/build.js';
import { send, type Received } from '../support/http.js';
import { problemsOf } from '../support/openapi.js';
import { startProgram } from '../support/program.js';
import { order, useService } from './harness.js';

const world = useService();
const get = (path: string) => send(world.one.url + path, { method: 'GET' });
let document;

beforeAll(async () => (document = (await get('/openapi.json')).json));

const callerPaths = () => Object.keys(document.paths).filter((path) => !path.startsWith('/admin'));

test('the document is valid OpenAPI', async () => {
  expect(await new Validator().validate(JSON.stringify(document, null, 1))).toEqual({ valid: true });
});

test('it has every route under /v1 and /health', () => {
  const tree: string = world.one.app.getHttpAdapter().getInstance().printRoutes({ commonPrefix: false });
  expect(
    callerPaths()
      .map((path) => path.replace('/{id}', ''))
      .sort(),
  ).toEqual(
    tree
      .match(/(v1|health)\/\w+/g)!
      .map((path) => `/${path}`)
      .sort(),
  );
});

test('real responses fit it', async () => {
  const account = await world.account({ credit: '0.04' });
  world.vendor.respond = ({ product }) => ({ verdict: product === 'a' ? 'valid' : 'unknown' });
  const request = { ...order('x', 'a', 'b'), country: 'US', fresh: true };
  expect(problemsOf(document, document.components.schemas.VerificationRequest, request)).toBeNull();

  const answers: [string, Received][] = [];
  for (const [body, key] of [
    [request, 'k'],
    [request, 'k'],
    [order('y'), 'k'],
    [request, 'poor'],
    [{}, 'bad'],
    [request, ''],
    [order('x'.repeat(70_000)), 'big'],
  ] as const) {
    answers.push(['/v1/verifications', await account.verify(body, key)]);
  }
  answers.push(['/v1/verifications/{id}', await account.get(`/v1/verifications/${answers[0][1].json.id}`)]);
  answers.push(['/v1/verifications', await world.whileLedgerRefuses(() => account.verify(order('z')))]);
  for (const path of callerPaths().filter((each) => document.paths[each].get)) {
    answers.push(
      [path, await account.get(path)],
      [path, await account.get(`${path}?no=1`)],
      [path, await get(path)],
    );
  }

  expect(new Set(answers.map(([, { status }]) => status))).toEqual(
    new Set([200, 400, 401, 402, 404, 409, 413, 500]),
  );
  for (const [path, { status, json }] of answers) {
    const { responses } = document.paths[path].get ?? document.paths[path].post;
    const problems = problemsOf(document, responses[status].content['application/json'].schema, json);
    expect({ path, status, problems }).toEqual({ path, status, problems: null });
  }
});

test('the health routes need no key', async () => {
  for (const path of ['/health/live', '/health/ready'])
    expect((await get(path)).json).toEqual({ status: 'ok' });
});

test('the page and its files come from the service', async () => {
  const { text, headers } = await get('/docs/');
  expect(headers['content-security-policy']).toContain("default-src 'none'");
  const files = text.match(/(?<=")\/docs\/[\w.-]+/g)!;
  expect(files).toHaveLength(3);
  for (const file of ['/docs', ...files]) {
    expect(await get(file)).toMatchObject({ status: 200, headers: { 'x-content-type-options': 'nosniff' } });
  }
  expect((await get('/docs/swagger-ui.js')).json.code).toBe('not_found');
});

test("a client that is generated from it takes the README's request, and no wrong one", async () => {
  const folder = scratchFolder('generated');
  const run = (program: string, ...args: string[]) =>
    startProgram([process.execPath, resolve('node_modules/.bin', program), ...args], { cwd: folder }).exited;
  const [, request] = /-d '(\{"identifier".*)'/.exec(readFileSync('README.md', 'utf8'))!;
  writeFileSync(join(folder, 'openapi.json'), JSON.stringify(document));
  writeFileSync(
    join(folder, 'call.ts'),
    `import type { operations } from './api';
    type Call = operations['createVerification'];
    type Request = Call['requestBody']['content']['application/json'];
    type Result = Call['responses'][200]['content']['application/json']['results'][number];
    const request: Request = ${request};
    const unsettled: Pick<Result, 'verdict' | 'details'> = { verdict: null, details: { reason: 'timeout' } };
    // @ts-expect-error
    const wrong: Request = { identifier: 'x' };`,
  );
  expect(await run('openapi-typescript', 'openapi.json', '-o', 'api.ts')).toMatchObject({ code: 0 });
  expect(
    await run('tsc', '--ignoreConfig', '--noEmit', '--strict', '--lib', 'es2022', 'call.ts'),
  ).toMatchObject({ code: 0, stdout: '' });
});

test('the routes under /v1 ask for the API key, and those under /admin for the token', () => {
  for (const [path, { get, post }] of Object.entries(document.paths)) {
    const expected = { v1: [{ apiKey: [] }], admin: [{ adminToken: [] }], health: [] }[path.split('/')[1]!];
    expect([path, (get ?? post).security]).toEqual([path, expected]);
  }
});
