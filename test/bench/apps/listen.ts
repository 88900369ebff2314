import type { Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import type { EntitySchema } from 'typeorm';
import { connectionOptions } from '../../../src/shared/mysql/url.js';

export function typeOrm(entities: EntitySchema[] = []) {
  const options = connectionOptions(process.env.DATABASE_URL!);
  return TypeOrmModule.forRoot({ ...options, entities, synchronize: true, poolSize: 10 });
}

export async function createApp(module: Type) {
  const adapter = {
    express: async () => new (await import('@nestjs/platform-express')).ExpressAdapter(),
    fastify: async () =>
      new (await import('@nestjs/platform-fastify')).FastifyAdapter({ bodyLimit: 2 ** 21 }),
    node: async () => new (await import('@nestjs/platform-node')).NodeAdapter(),
  }[process.env.PLATFORM ?? 'fastify']!;
  return NestFactory.create(module, await adapter(), { logger: ['error'] });
}

export async function listen(app: Awaited<ReturnType<typeof createApp>>): Promise<void> {
  await app.listen(0, '127.0.0.1');
  // A plain exit, so that a CPU profile is written.
  process.on('SIGTERM', () => process.exit());
  console.log(`Listening on ${await app.getUrl()}`);
}
