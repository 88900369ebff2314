import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import fastifyMultipart from '@fastify/multipart';
import { Controller, Post, UseInterceptors } from '@nestjs/common';
import * as express from '@nestjs/platform-express';
import * as fastify from '@nestjs/platform-fastify';
import multer from 'multer';
import { IdempotencyService, Idempotent } from '../../src/index.js';
import { scratchFolder } from '../support/build.js';
import {
  newKey,
  PLATFORMS,
  useApps,
  useDatabase,
  useProbe,
  type RunningApp,
} from '../support/library-app.js';

const probe = useProbe();

/** Each call has a new boundary. */
async function upload(
  app: RunningApp,
  path: string,
  key: string,
  { content = 'one', name = 'a.txt', note = 'x' } = {},
) {
  const form = new FormData();
  form.append('note', note);
  form.append('doc', new Blob([content]), name);
  const encoded = new Response(form);
  const headers = { 'content-type': encoded.headers.get('content-type')! };
  const { json } = await app.send(path, { key, headers, body: Buffer.from(await encoded.arrayBuffer()) });
  return json.code ?? json.replayed ?? json;
}

async function expectCompared(app: RunningApp, path: string, changes: object[] = [{ name: 'b.txt' }]) {
  const key = newKey();
  expect([await upload(app, path, key), await upload(app, path, key)]).toEqual([false, true]);
  for (const change of [{ content: 'two' }, { note: 'y' }, ...changes])
    expect(await upload(app, path, key, change)).toBe('idempotency_conflict');
  expect(probe.runs).toBe(1);
}

@Controller()
class Bare {
  @Post('bare') @Idempotent() async bare() {
    return { run: await probe.pass() };
  }
}

// Nest 11 has upload interceptors for Express alone.
const node = PLATFORMS.includes('node') ? await import('@nestjs/platform-node') : undefined;

describe.each(node ? PLATFORMS : (['express'] as const))('uploads on %s', (platform) => {
  const { FileInterceptor, FilesInterceptor, FileFieldsInterceptor } = { express, fastify, node }[platform]!;
  const [randomNames, ownNames] = [scratchFolder('uploads'), scratchFolder('uploads')];
  const owner = newKey();
  const byOwner = multer.diskStorage({
    destination: ownNames,
    filename: (_request, _file, done) => done(null, `${owner}.txt`),
  });
  const elsewhere = {
    _handleFile: (_request, file, done) =>
      file.stream.resume().on('end', () => done(null, { location: 'a bucket' })),
    _removeFile: (_request, _file, done) => done(null),
  };
  const routes = {
    file: FileInterceptor('doc'),
    files: FilesInterceptor('doc'),
    fields: FileFieldsInterceptor([{ name: 'doc' }]),
    disk: FileInterceptor('doc', { dest: randomNames }),
    named: FileInterceptor('doc', { storage: byOwner }),
    elsewhere: FileInterceptor('doc', { storage: elsewhere }),
    ...(platform === 'fastify' && { streamed: fastify.FileStreamInterceptor('doc') }),
  };
  const controllers = Object.entries(routes).map(([path, interceptor]) => {
    @Controller(path)
    class Uploads {
      @Post() @UseInterceptors(interceptor) @Idempotent() async take() {
        return { run: await probe.pass() };
      }
    }
    return Uploads;
  });
  const apps = useApps({ platform, controllers: [...controllers, Bare] });

  it.each(['/file', '/files', '/fields'])('compares the content of %s, not its boundary', (path) =>
    expectCompared(apps.a, path),
  );

  it('compares files on disk, removes none, and tells the app of those that no handler got', async () => {
    const unused: string[] = [];
    const service = apps.a.app.get(IdempotencyService);
    const stop = service.on('unusedUpload', ({ files }) => unused.push(basename(files[0]!.path!)));
    await expectCompared(apps.a, '/disk').finally(stop);
    const files = readdirSync(randomNames);
    expect([files.length, unused.length]).toEqual([5, 4]);
    expect(files).toEqual(expect.arrayContaining(unused));
  });

  it('never removes a file that the first call owns', async () => {
    await expectCompared(apps.a, '/named');
    expect(readdirSync(ownNames)).toEqual([`${owner}.txt`]);
  });

  it.each(['/elsewhere', '/bare', ...('streamed' in routes ? ['/streamed'] : [])])(
    'refuses %s, whose file it cannot read',
    async (path) => {
      expect([await upload(apps.a, path, newKey()), probe.runs]).toEqual([
        'idempotency_payload_unsupported',
        0,
      ]);
    },
  );
});

describe('other parsers', () => {
  const held = useDatabase();
  const start = (platform: 'express' | 'fastify', configure) =>
    held.start({ platform, controllers: [Bare], configure });

  it.each([true, 'keyValues'])(
    'compares the parts that @fastify/multipart attaches as %s',
    async (attachFieldsToBody) => {
      const app = await start('fastify', (nest) => nest.register(fastifyMultipart, { attachFieldsToBody }));
      await expectCompared(app, '/bare', attachFieldsToBody === true ? undefined : []);
    },
  );

  it('compares text and bytes', async () => {
    const app = await start('express', (nest) => nest.useBodyParser('text').useBodyParser('raw'));
    for (const type of ['text/plain', 'application/octet-stream']) {
      const key = newKey();
      const post = async (body: string) =>
        (await app.send('/bare', { key, body, headers: { 'content-type': type } })).status;
      expect([await post('one'), await post('one'), await post('two')]).toEqual([201, 201, 409]);
    }
    expect(probe.runs).toBe(2);
  });

  it.each([
    ['skips it', (_request, done) => done()],
    ['reads it and keeps it elsewhere', (request, done) => request.resume().on('end', done)],
  ])('refuses a body whose parser %s and gives {}', async (_name, parse) => {
    const app = await start('express', (nest) =>
      nest.use((request, _response, next) => ((request.body = {}), parse(request, next))),
    );
    const { json } = await app.send('/bare', {
      key: newKey(),
      body: '<a/>',
      headers: { 'content-type': 'application/xml' },
    });
    expect([json.code, probe.runs]).toEqual(['idempotency_payload_unsupported', 0]);
  });
});
