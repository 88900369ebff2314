import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Controller, Get, NotFoundException, Param, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { Settings } from '../../platform/settings.js';

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; '),
  'cache-control': 'no-cache',
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

function readFiles(): Map<string, Buffer> {
  const folder = fileURLToPath(new URL('page', import.meta.url));
  const paths: [name: string, path: string][] = [
    ['uplot.js', createRequire(import.meta.url).resolve('uplot/dist/uPlot.iife.min.js')],
    ['uplot.css', createRequire(import.meta.url).resolve('uplot/dist/uPlot.min.css')],
  ];
  for (const name of readdirSync(folder)) if (TYPES[extname(name)]) paths.push([name, join(folder, name)]);
  return new Map(paths.map(([name, path]) => [name, readFileSync(path)]));
}

/** The page's files hold no data, so they need no token. They are read once, and no request names a path. */
@Controller('console')
export class PageController {
  private readonly files = readFiles();

  constructor(private readonly settings: Settings) {}

  @Get(['', '*'])
  file(@Param('*') asked: string | undefined, @Res() reply: FastifyReply): void {
    const name = asked || 'index.html';
    const file = this.files.get(name);
    if (!file || !this.settings.operatorToken) throw new NotFoundException();
    void reply.headers(HEADERS).type(TYPES[extname(name)]!).send(file);
  }
}
