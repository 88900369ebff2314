import { createRequire } from 'node:module';
import { applyDecorators, UseInterceptors } from '@nestjs/common';
import { IdempotencyModule, Idempotent } from '../../../src/index.js';
import { TextbookInterceptor } from './textbook.js';

/** The decorator and the modules that PROTECTION names. */
export function protection() {
  const { PROTECTION, PEER_PATH, REDIS_URL } = process.env;
  const ours = (options = {}) => ({
    decorator: Idempotent(options),
    imports: [IdempotencyModule.forRoot({ scope: (request) => request.headers['x-account'] })],
  });
  return {
    none: () => ({ decorator: applyDecorators(), imports: [] }),
    textbook: () => ({ decorator: UseInterceptors(TextbookInterceptor), imports: [] }),
    onceover: ours,
    transactional: () => ours({ transactional: true }),
    redis: () => {
      const peer = createRequire(import.meta.url)(PEER_PATH!);
      const storage = { adapter: 'redis', options: { url: REDIS_URL } };
      return {
        decorator: peer.Idempotent(),
        imports: [peer.NodeIdempotencyModule.forRootAsync({ storage })],
      };
    },
  }[PROTECTION!]!();
}
