import { createRequire } from 'node:module';
import { basename, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fastifyStatic } from '@fastify/static';
import type { FastifyInstance } from 'fastify';

interface Page {
  prefix: string;
  folder: URL;
  /** Files of other packages, by the names under which the page asks for them. */
  packageFiles: Record<string, string>;
  /** Added to `BASE_POLICY`. */
  policy: string[];
}

const BASE_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
];

const HEADERS = {
  'cache-control': 'no-cache',
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

export const DOCS_PAGE: Page = {
  prefix: '/docs',
  folder: new URL('openapi/page', import.meta.url),
  packageFiles: {
    'swagger-ui-bundle.js': 'swagger-ui-dist/swagger-ui-bundle.js',
    'swagger-ui.css': 'swagger-ui-dist/swagger-ui.css',
  },
  policy: ["style-src 'self' 'unsafe-inline'", "img-src 'self' data:"],
};

export const CONSOLE_PAGE: Page = {
  prefix: '/console',
  folder: new URL('../admin/console/page', import.meta.url),
  packageFiles: { 'uplot.js': 'uplot/dist/uPlot.iife.min.js', 'uplot.css': 'uplot/dist/uPlot.min.css' },
  policy: [
    "style-src 'self'",
    "img-src 'self'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ],
};

/** A Fastify plugin. A page's files hold no data, so they need no token. Each has a route, so no request names a path. */
export async function staticPage(server: FastifyInstance, page: Page): Promise<void> {
  const headers = { ...HEADERS, 'content-security-policy': [...BASE_POLICY, ...page.policy].join('; ') };
  server.addHook('onRequest', async (_request, reply) => void reply.headers(headers));
  await server.register(fastifyStatic, {
    root: fileURLToPath(page.folder),
    wildcard: false,
    cacheControl: false,
    acceptRanges: false,
  });
  for (const [name, file] of Object.entries(page.packageFiles)) {
    const path = createRequire(import.meta.url).resolve(file);
    server.get(`/${name}`, (_request, reply) => reply.sendFile(basename(path), dirname(path)));
  }
}
