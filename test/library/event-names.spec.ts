import { Controller } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { IdempotencyModule, Idempotent, type IdempotentOptions } from '../../src/index.js';
import { ProtectedRoutes } from '../../src/idempotency/protected-routes.js';
import { tcpOptions, useServices } from '../brokers/services.js';
import { eventually, listen, moduleOf, newKey, useProbe } from '../support/library-app.js';

const services = useServices();
const probe = useProbe();

/** Each call gives another class with the same name, as two modules of one app may have. */
function listener(options: IdempotentOptions = {}) {
  @Controller()
  class Listener {
    @EventPattern('paid') @Idempotent(options) paid() {
      return probe.pass();
    }
  }
  return Listener;
}

async function emitTo(controllers, providers: object[] = []) {
  const transport = await tcpOptions();
  await services.serve(transport, { controllers, providers } as never);
  const idempotencyKey = newKey();
  services.client(transport).emit('paid', { idempotencyKey });
  return idempotencyKey;
}

/** Without TypeORM, whose connections Nest would leave open after a failed boot. */
function boot(controllers) {
  const imports = [IdempotencyModule.forRoot({ url: services.database.url, scope: () => 'acme' })];
  return listen(moduleOf({ imports, controllers }));
}

it('stops the boot if two controllers inherit one named handler', async () => {
  const Base = listener({ name: 'paid' });
  @Controller()
  class Billing extends Base {}
  @Controller()
  class Shipping extends Base {}
  await expect(boot([Billing, Shipping])).rejects.toThrow('cannot both have the name "paid"');
});

it('stops the boot if two classes of one name handle one event in one scope', async () => {
  await expect(boot([listener(), listener()])).rejects.toThrow('cannot both have the name "Listener.paid"');
});

it('runs two classes of one name that have scopes of their own', async () => {
  await emitTo([listener({ scope: () => 'billing' }), listener({ scope: () => 'shipping' })]);
  await eventually(() => probe.runs === 2);
});

it('keeps the name of a record under a wrapper that has another', async () => {
  const Listener = listener();
  const wrap = () => {
    const handler = Reflect.get(Listener.prototype, 'paid');
    function traced(this: unknown, ...args) {
      return Reflect.apply(handler, this, args);
    }
    for (const key of Reflect.getMetadataKeys(handler))
      Reflect.defineMetadata(key, Reflect.getMetadata(key, handler), traced);
    Listener.prototype.paid = traced;
  };
  const key = await emitTo([Listener], [{ provide: 'wrapper', inject: [ProtectedRoutes], useFactory: wrap }]);
  await eventually(() => services.events.includes(`executed ${key}#Listener.paid`));
});
