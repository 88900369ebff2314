import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { Controller, Post } from '@nestjs/common';
import { Idempotent } from '../../src/index.js';
import { send } from '../support/http.js';
import { newKey, PLATFORMS, useDatabase, useProbe } from '../support/library-app.js';

const probe = useProbe();

@Controller()
class Transfers {
  @Post() @Idempotent() create() {
    return probe.pass();
  }
  @Post('rounded') @Idempotent({ payload: (request) => request.body }) rounded() {
    return probe.pass();
  }
}

@Controller('hooks')
class Hooks {
  @Post() @Idempotent({ key: (request) => request.body.event }) receive() {
    return probe.pass();
  }
}

/** What `rawBody: true` makes Nest do. */
const keepRawBodies = (app) => app.getHttpAdapter().registerParserMiddleware(undefined, true);

describe.each(PLATFORMS)('numbers past 2^53 on %s', (platform) => {
  const held = useDatabase();

  it('are compared digit for digit on a route that takes its key from the body', async () => {
    const app = await held.start({ platform, controllers: [Hooks] });
    const send = async (at) => (await app.send('/hooks', { body: `{"event":"e","at":${at}}` })).status;
    const statuses = [
      await send('1798761600000000001'),
      await send('1798761600000000001'),
      await send('1798761600000000002'),
    ];
    expect([statuses, probe.runs]).toEqual([[201, 201, 409], 1]);
  });

  it.each([
    ['by default', undefined, {}],
    ['in a chunked body', undefined, { 'transfer-encoding': 'chunked' }],
    ['where the app keeps raw bodies', keepRawBodies, {}],
  ])('are compared digit for digit %s', async (_when, configure, headers) => {
    const app = await held.start({ platform, controllers: [Transfers], configure });
    const key = newKey();
    const statuses = [];
    for (const body of [
      '{"note":"\\" 9007199254740993","id":9007199254740993}',
      '{ "id": 9007199254740993, "note": "\\" 9007199254740993" }',
      '{"note":"\\" 9007199254740993","id":9007199254740992}',
      '{"note":"\\" 9007199254740993","id":"9007199254740993"}',
    ])
      statuses.push((await app.send('/', { key, body, headers })).status);
    expect([statuses, probe.runs]).toEqual([[201, 201, 409, 409], 1]);
  });
});

describe('numbers past 2^53 in a compressed body', () => {
  const held = useDatabase();

  it('are refused, since only their rounded value is known, unless the route accepts that', async () => {
    const app = await held.start({ controllers: [Transfers] });
    const send = (path, key, body) =>
      app.send(path, { key, body: gzipSync(body), headers: { 'content-encoding': 'gzip' } });
    const key = newKey();
    for (const body of ['{"to":[{"id":9007199254740993}]}', '[-9007199254740992]', '[1e400]']) {
      const { status, json } = await send('/', key, body);
      expect([status, json.code]).toEqual([400, 'idempotency_payload_unsupported']);
    }
    expect((await send('/', key, '[9007199254740991,"9007199254740993"]')).text).toBe('1');
    expect((await send('/rounded', newKey(), '[9007199254740993]')).text).toBe('2');
  });
});

describe('the text of a body', () => {
  const held = useDatabase();
  const body = '{"event":"e","at":1798761600000000001}';

  it("is not there on the app's own server, where the refusal names the setting that helps", async () => {
    const post = async (configure?) => {
      const { app } = await held.start({ controllers: [Transfers], configure });
      const server = createServer(app.getHttpAdapter().getInstance());
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const { port } = server.address() as AddressInfo;
      return send(`http://127.0.0.1:${port}/`, { key: newKey(), body }).finally(() => server.close());
    };
    expect((await post()).json.message).toContain('rawBody: true');
    expect((await post(keepRawBodies)).status).toBe(201);
  });

  it('is not kept for other routes because one route takes its key from the body', async () => {
    const kept: Record<string, boolean> = {};
    const configure = (app) =>
      app.use((request, _response, next) => ((kept[request.url] = Object.hasOwn(request, 'push')), next()));
    const app = await held.start({ controllers: [Hooks], configure });
    for (const path of ['/hooks', '/other']) await app.send(path, { body });
    expect(kept).toEqual({ '/hooks': true, '/other': false });
  });
});
