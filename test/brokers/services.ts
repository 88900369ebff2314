import { fileURLToPath } from 'node:url';
import type { INestMicroservice } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, Transport, type ClientProxy } from '@nestjs/microservices';
import { catchError, lastValueFrom, of, type Observable } from 'rxjs';
import { IdempotencyService, type DeadLetter } from '../../src/index.js';
import { appModule, useDatabase, type AppSetup } from '../support/library-app.js';
import { freePort } from '../support/ports.js';

/** An interceptor that turns every error into a reply. */
export const catchAll = {
  intercept: (_context, next) => next.handle().pipe(catchError(() => of({ run: -1 }))),
};

// oxlint-disable-next-line typescript/no-explicit-any
export const answerOf = (reply: Observable<unknown>): Promise<any> =>
  lastValueFrom(reply).catch((error) => ({ error }));

export async function tcpOptions() {
  return { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
}

export async function grpcOptions() {
  const protoPath = fileURLToPath(new URL('shop.proto', import.meta.url));
  const url = `127.0.0.1:${await freePort()}`;
  return {
    transport: Transport.GRPC,
    options: { url, package: 'shop', protoPath, loader: { defaults: true } },
  };
}

/** Microservices on one database and Nest's clients for them, for the enclosing `describe`. */
export function useServices() {
  const held = useDatabase();
  const services = Object.assign(held, {
    /** `executed KEY` and `replayed KEY`, from all instances. */
    events: [] as string[],
    letters: [] as DeadLetter[],
    async serve(transport: object, setup: AppSetup): Promise<INestMicroservice> {
      const onDeadLetter = (letter: DeadLetter) => services.letters.push(letter);
      const module = appModule(held.database, { ...setup, options: { onDeadLetter, ...setup.options } });
      const app = held.closeLater(
        await NestFactory.createMicroservice(module, { ...transport, logger: false, abortOnError: false }),
      );
      for (const name of ['executed', 'replayed'] as const)
        app.get(IdempotencyService).on(name, ({ key }) => services.events.push(`${name} ${key}`));
      await app.listen();
      return app;
    },
    client: <Client = ClientProxy>(transport: object) =>
      held.closeLater(ClientProxyFactory.create(transport as never) as never) as Client,
    /** Runs `work` while the table of keys cannot be used. */
    async withoutStore<T>(work: () => Promise<T>): Promise<T> {
      await held.database.query('RENAME TABLE onceover_keys TO away');
      return work().finally(() => held.database.query('RENAME TABLE away TO onceover_keys'));
    },
  });
  return services;
}
