import { Controller, Injectable, Module, Post, UseInterceptors } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  CurrentExecution,
  IdempotencyGuard,
  IdempotencyInterceptor,
  IdempotencyModule,
  IdempotencyService,
  Idempotent,
} from '../../src/index.js';
import { send } from '../support/http.js';
import { listen, moduleOf, newKey, storageFor, useDatabase, useProbe } from '../support/library-app.js';

const probe = useProbe();
const held = useDatabase();
const scope = () => 'acme';

@Controller()
class Orders {
  @Post('plain') @Idempotent() plain() {
    return probe.pass();
  }
  @Post('resumable') @Idempotent({ resumable: true }) async resumable(@CurrentExecution() execution) {
    const run = await execution.step('pay', () => probe.pass());
    if (execution.attempt === 1) throw new Error('after paying');
    return run;
  }
  @Post('saving') @Idempotent({ resumable: true }) saving(@CurrentExecution() execution) {
    return execution.transaction('save', () => probe.pass()).catch(({ message }) => message);
  }
  @Post('bare') @UseInterceptors(IdempotencyInterceptor) bare() {
    return probe.pass();
  }
}

@Injectable()
class Options {
  createIdempotencyOptions() {
    return { scope };
  }
}

@Module({ providers: [Options], exports: [Options] })
class OptionsModule {}

async function boot(...imports) {
  const running = await listen(moduleOf({ imports, controllers: [Orders] }));
  held.closeLater(running.app);
  return running;
}

async function twice(app, path) {
  const key = newKey();
  return [(await app.send(path, { key })).text, (await app.send(path, { key })).text];
}

it.each([
  ['useClass', { useClass: Options }],
  ['useExisting', { imports: [OptionsModule], useExisting: Options }],
])('takes its options from %s', async (_name, options) => {
  const app = await boot(storageFor(held.database), IdempotencyModule.forRootAsync(options));
  expect(await twice(app, '/plain')).toEqual(['1', '1']);
});

describe('an app without TypeORM', () => {
  it('gets the plain and resumable modes from a url', async () => {
    const app = await boot(IdempotencyModule.forRoot({ scope, url: held.database.url }));
    expect(await twice(app, '/plain')).toEqual(['1', '1']);
    expect(await twice(app, '/resumable')).toEqual([expect.stringContaining('500'), '2']);
    expect(probe.runs).toBe(2);
  });

  it('is refused execution.transaction, in which its own ORM would write twice', async () => {
    const app = await boot(IdempotencyModule.forRoot({ scope, url: held.database.url }));
    expect([(await twice(app, '/saving'))[0], probe.runs]).toEqual([
      expect.stringContaining('transaction option'),
      0,
    ]);
  });

  it('is told to pass one, or what is wrong with it', async () => {
    await expect(boot(IdempotencyModule.forRoot({ scope }))).rejects.toThrow('or pass url');
    const booting = boot(IdempotencyModule.forRoot({ scope, url: 'postgres://me:hunter2@127.0.0.1/db' }));
    await expect(booting).rejects.toThrow(/^(?!.*hunter2).*must look like mysql:/);
  });
});

describe('an unknown option is named', () => {
  it('on a method or a class', () => {
    expect(() => Idempotent({ resumeable: true } as never)(Orders)).toThrow('no option "resumeable"');
    expect(() => Idempotent({ leaseMs: 500 } as never)(Orders.prototype, 'bare', {})).toThrow(
      'Orders.bare: there is no option "leaseMs"',
    );
  });

  it('for the module', async () => {
    const options = { scope, resumeable: true };
    for (const library of [
      IdempotencyModule.forRoot(options),
      IdempotencyModule.forRootAsync({ useFactory: () => options }),
    ])
      await expect(boot(storageFor(held.database), library)).rejects.toThrow('no option "resumeable"');
    expect(() => IdempotencyModule.forRootAsync({ useClass: Options, leaseMs: 1 } as never)).toThrow(
      'no option "leaseMs"',
    );
  });

  it('in a call of run', async () => {
    const { app } = await boot(storageFor(held.database), IdempotencyModule.forRoot({ scope }));
    const options = { scope: 'a', key: 'k', resumeable: true };
    await expect(app.get(IdempotencyService).run(options, () => probe.pass())).rejects.toThrow('resumeable');
    expect(probe.runs).toBe(0);
  });
});

it('has a guard that a test can override apart from the interceptor', async () => {
  const module = await Test.createTestingModule({
    imports: [storageFor(held.database), IdempotencyModule.forRoot({ scope })],
    controllers: [Orders],
  })
    .overrideGuard(IdempotencyGuard)
    .useValue({ canActivate: (context) => context.switchToHttp().getRequest().url === '/plain' })
    .compile();
  const app = held.closeLater(module.createNestApplication({ logger: false }));
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  const caller = { send: (path, sending) => send(url + path, sending) };
  expect(await twice(caller, '/plain')).toEqual(['1', '1']);
  expect((await caller.send('/resumable', { key: newKey() })).status).toBe(403);
});

it('never runs a handler that has the interceptor without the decorator', async () => {
  const app = await boot(storageFor(held.database), IdempotencyModule.forRoot({ scope }));
  expect([(await app.send('/bare', { key: newKey() })).status, probe.runs]).toEqual([500, 0]);
});
