import { createReadStream, existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { Controller, Get, Header, NotFoundException, Param, StreamableFile } from '@nestjs/common';
import { OPENAPI_DOCUMENT } from './document.js';

const SCRIPT = 'text/javascript; charset=utf-8';
const ASSET_TYPES = new Map([
  ['start.js', SCRIPT],
  ['swagger-ui-bundle.js', SCRIPT],
  ['swagger-ui.css', 'text/css; charset=utf-8'],
]);

const POLICY =
  "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; " +
  "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/**
 * The build copies Swagger UI into the page's folder, because its package has an install script that uses
 * the network, and so cannot be a dependency. A checkout has that package.
 */
function pageFile(name: string, type: string): StreamableFile {
  const own = fileURLToPath(new URL(`page/${name}`, import.meta.url));
  const path = existsSync(own) ? own : createRequire(import.meta.url).resolve(`swagger-ui-dist/${name}`);
  return new StreamableFile(createReadStream(path), { type });
}

@Controller()
export class OpenApiController {
  @Get('openapi.json')
  document(): object {
    return OPENAPI_DOCUMENT;
  }

  @Get(['docs', 'docs/*'])
  @Header('content-security-policy', POLICY)
  page(@Param('*') name?: string): StreamableFile {
    if (!name) return pageFile('index.html', 'text/html; charset=utf-8');
    const type = ASSET_TYPES.get(name);
    if (!type) throw new NotFoundException();
    return pageFile(name, type);
  }
}
