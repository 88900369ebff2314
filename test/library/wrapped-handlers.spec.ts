import { Body, Controller, ParseIntPipe, Post } from '@nestjs/common';
import { Idempotent } from '../../src/index.js';
import { ProtectedRoutes } from '../../src/idempotency/protected-routes.js';
import { newKey, useDatabase, useProbe } from '../support/library-app.js';

const site = useDatabase();
const probe = useProbe();

function withMetadataOf(handler, wrapper) {
  for (const key of Reflect.getMetadataKeys(handler))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, handler), wrapper);
  return wrapper;
}

const WRAPPERS = {
  'copies metadata': (handler) =>
    withMetadataOf(handler, async function (...args) {
      return handler.apply(this, args);
    }),
  'is a proxy': (handler) => withMetadataOf(handler, new Proxy(handler, {})),
  'inherits metadata': (handler) =>
    Object.setPrototypeOf(function (...args) {
      return handler.apply(this, args);
    }, handler),
  'passes only the declared arguments': (handler) =>
    withMetadataOf(handler, function (body) {
      return handler.call(this, body);
    }),
};

describe.each(['before', 'during'])('a handler that is wrapped %s the boot', (when) => {
  it.each(Object.keys(WRAPPERS))('runs once, if its wrapper %s', async (name) => {
    @Controller()
    class Shop {
      @Post() @Idempotent() async pay(@Body() body) {
        return { ...body, run: await probe.pass() };
      }
    }
    const wrap = () => (Shop.prototype.pay = WRAPPERS[name](Reflect.get(Shop.prototype, 'pay')));
    if (when === 'before') wrap();
    const providers =
      when === 'during' ? [{ provide: 'wrapper', inject: [ProtectedRoutes], useFactory: wrap }] : [];
    const { send } = await site.start({ controllers: [Shop], providers });

    const sending = { key: newKey(), body: { amount: 5 } };
    expect([(await send('/', sending)).json, (await send('/', sending)).json]).toEqual([
      { amount: 5, run: 1, replayed: false },
      { amount: 5, run: 1, replayed: true },
    ]);
  });

  it.each(Object.keys(WRAPPERS))(
    "keeps its key after its own error and not a pipe's, if its wrapper %s",
    async (name) => {
      @Controller()
      class Shop {
        @Post() @Idempotent() async pay(@Body('amount', ParseIntPipe) _amount) {
          await probe.pass();
          throw new Error('The charge went through, and then the receipt failed');
        }
      }
      const wrap = () => (Shop.prototype.pay = WRAPPERS[name](Reflect.get(Shop.prototype, 'pay')));
      if (when === 'before') wrap();
      const providers =
        when === 'during' ? [{ provide: 'wrapper', inject: [ProtectedRoutes], useFactory: wrap }] : [];
      const { send } = await site.start({ controllers: [Shop], providers });

      const key = newKey();
      const statuses: number[] = [];
      for (const amount of ['x', 5, 5]) statuses.push((await send('/', { key, body: { amount } })).status);
      expect([statuses, probe.runs]).toEqual([[400, 500, 500], 1]);
    },
  );
});
