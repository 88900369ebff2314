// The half of an app that imports onceover.
import assert from 'node:assert/strict';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IdempotencyError, IdempotencyService } from 'onceover';
import { OnceoverError } from 'onceover/client';
import { storage } from '../storage.js';
import * as required from './refunds.cjs';

@Module({ imports: storage(), controllers: [required.RefundsController] })
class MixedModule {}

const app = await NestFactory.create(MixedModule, { logger: ['error', 'warn'] });
app.enableShutdownHooks();
await app.listen(0, '127.0.0.1');

const idempotency: IdempotencyService = app.get(required.RefundsController).idempotency;
const run = (payload: number) => idempotency.run({ scope: 'shop', key: 'job', payload }, async () => payload);
await run(1);
const conflict = await run(2).catch((error: unknown) => error);
assert.ok(conflict instanceof IdempotencyError && conflict instanceof required.IdempotencyError);
assert.equal(OnceoverError, required.OnceoverError);
console.log(`Listening on ${await app.getUrl()}`);
