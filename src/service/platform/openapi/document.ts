import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { TEST_KEYS_GUIDE } from '../../test-calls/scenarios.js';

export const API_KEY_SCHEME = 'apiKey';
export const ADMIN_TOKEN_SCHEME = 'adminToken';

/** Serves `/openapi.json`, which is built from the controllers and their DTOs when it is first asked for. */
export function serveOpenApi(app: INestApplication): void {
  const info = new DocumentBuilder()
    .setOpenAPIVersion('3.1.0')
    .setTitle('Onceover')
    .setVersion('v1')
    .setDescription(
      'Checks phone numbers, e-mail addresses and other identifiers, and never charges twice. ' +
        `Operators have [the console](/console), once \`OPERATOR_TOKEN\` is set.\n\n${TEST_KEYS_GUIDE}`,
    )
    .addSecurity(API_KEY_SCHEME, {
      type: 'http',
      scheme: 'bearer',
      description: 'An API key, which starts with `oo_`, or a test key.',
    })
    .addSecurity(ADMIN_TOKEN_SCHEME, {
      type: 'http',
      scheme: 'bearer',
      description: 'The setting `ADMIN_TOKEN`. Without it, the routes under /admin are 404.',
    })
    .build();
  const document = () => {
    const built = SwaggerModule.createDocument(app, info, { operationIdFactory: (_, method) => method });
    // A schema is named after its class, less the suffix.
    return JSON.parse(JSON.stringify(built).replaceAll('Dto"', '"')) as typeof built;
  };
  // The page is served with the console's, under a policy that allows no inline script.
  SwaggerModule.setup('docs', app, document, { ui: false, raw: ['json'], jsonDocumentUrl: 'openapi.json' });
}
