import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { Catch, Controller, Post, Res, UseFilters, UseInterceptors } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { catchError, of, throwError } from 'rxjs';
import { IdempotentClient } from '../../src/client/index.js';
import { IdempotencyService, Idempotent, isReplay } from '../../src/index.js';
import { newKey, PLATFORMS, useApps, useProbe } from '../support/library-app.js';

const probe = useProbe();
const caught: boolean[] = [];
const digestOf = (body) => `sha-256=:${createHash('sha256').update(body).digest('base64')}:`;

const catching = (handle) => ({
  intercept: (_context, next) =>
    next.handle().pipe(catchError((error) => (caught.push(isReplay(error)), handle()))),
});

@Catch()
class Envelope {
  constructor(private readonly host: HttpAdapterHost) {}
  catch(_error, host) {
    this.host.httpAdapter.reply(host.switchToHttp().getResponse(), { ok: false }, 200);
  }
}

function sendRaw(response, headers, body) {
  response.hijack?.();
  (response.raw ?? response).writeHead(201, { 'content-type': 'application/json', ...headers }).end(body);
}

@Controller()
@Idempotent()
class Routes {
  @Post('fallback') @UseInterceptors(catching(() => of({ fallback: true }))) fallback() {
    return probe.pass();
  }
  @Post('breaker') @UseInterceptors(catching(() => throwError(() => new Error('open')))) breaker() {
    return probe.pass();
  }
  @Post('envelope') @UseFilters(Envelope) envelope() {
    return probe.pass();
  }
  @Post('own') own() {
    return { replayed: 12 };
  }
  @Post('digest') digest(@Res() response) {
    sendRaw(response, { 'content-digest': digestOf('{"a":1}') }, '{"a":1}');
  }
  @Post('zipped') zipped(@Res() response) {
    const body = gzipSync('{"a":1}', { level: 0 });
    sendRaw(response, { 'content-digest': digestOf(body), 'content-encoding': 'gzip' }, body);
  }
  @Post('headers') headers(@Res() response) {
    sendRaw(
      response,
      { 'x-next-page-token': 'p2', 'x-order-request-id': '7', 'x-api-key': 'top-secret' },
      '{}',
    );
  }
}

describe.each(PLATFORMS)('on %s', (platform) => {
  const apps = useApps({ platform, controllers: [Routes] });

  it.each(['/fallback', '/breaker', '/envelope'])(
    'a refusal keeps its status and its code through %s',
    async (path) => {
      const key = newKey();
      probe.close();
      const first = apps.a.send(path, { key });
      await probe.entered();
      const answers = [
        await apps.b.send(path, { key }),
        await apps.b.send(path, { key, body: {} }),
        await apps.b.send(path),
      ];
      expect(
        answers.map(({ status, headers }) => [status, headers['idempotency-error'], headers['retry-after']]),
      ).toEqual([
        [409, 'request_in_progress', '1'],
        [409, 'idempotency_conflict', undefined],
        [400, 'idempotency_key_required', undefined],
      ]);
      probe.open();
      expect([(await first).text, (await apps.b.send(path, { key })).text]).toEqual(['1', '1']);
    },
  );

  it('our client waits for a running duplicate whose refusal has lost its code', async () => {
    const key = newKey();
    probe.close();
    const first = apps.a.send('/envelope', { key });
    await probe.entered();
    const stop = apps.b.app.get(IdempotencyService).on('inProgress', probe.open);
    const reply = await new IdempotentClient({ url: apps.b.url })
      .request('POST', '/envelope', { key })
      .finally(stop);
    expect([(await first).status, reply.replayed, reply.attempts > 1]).toEqual([201, true, true]);
  });

  it('isReplay tells a replay from a refusal', async () => {
    const key = newKey();
    caught.length = 0;
    for (const body of [{}, {}, { other: 1 }]) await apps.a.send('/breaker', { key, body });
    expect(caught).toEqual([true, false]);
  });

  it("leaves the handler's own replayed field alone", async () => {
    expect((await apps.twice('/own')).map(({ text }) => text)).toEqual([
      '{"replayed":12}',
      '{"replayed":12}',
    ]);
  });

  it.each(['/digest', '/zipped'])('leaves the body of %s as its digest says', async (path) => {
    for (const { headers, bytes } of await apps.twice(path, { headers: { 'accept-encoding': 'gzip' } }))
      expect([headers['content-digest'], headers['content-encoding']]).toEqual([
        digestOf(bytes),
        path === '/zipped' ? 'gzip' : undefined,
      ]);
  });

  it('replays the headers that the handler set, but for the listed ones', async () => {
    const [first, { headers }] = await apps.twice('/headers');
    expect(headers).toMatchObject({ 'x-next-page-token': 'p2', 'x-order-request-id': '7' });
    expect([first.headers['x-api-key'], headers['x-api-key']]).toEqual(['top-secret', undefined]);
    expect(await apps.storedText()).not.toContain('top-secret');
  });
});
