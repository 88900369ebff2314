import assert from 'node:assert';
import { Readable } from 'node:stream';
import { of } from 'rxjs';
import { fingerprint } from '../../src/idempotency/codec/fingerprint.js';
import { StepValues } from '../../src/idempotency/codec/step-value.js';

class Order {
  lines = [];
}

const values = new StepValues({ entityMetadatas: [{ name: 'Order', target: Order }] });
const roundTrip = (value) => values.decode(JSON.parse(JSON.stringify(values.encode(value))));

it('keeps an entity whose children refer back to it', () => {
  const order = new Order();
  order.lines.push({ order, tags: new Map([['a', [1]]]) }, { order });
  const saved = roundTrip({ first: new Set([order.lines[1]]), order });
  expect(saved.order).toBeInstanceOf(Order);
  expect(saved.order.lines.map((line) => line.order === saved.order)).toEqual([true, true]);
  expect(saved.order.lines[0].tags.get('a')).toEqual([1]);
  expect(saved.first.has(saved.order.lines[1])).toBe(true);
});

it('keeps a member named __proto__ as data', () => {
  const saved = roundTrip(JSON.parse('{"__proto__":{"admin":true}}'));
  expect([saved.admin, Object.keys(saved)]).toEqual([undefined, ['__proto__']]);
});

it('keeps the name and message of an error', () => {
  expect(roundTrip({ reason: new RangeError('too far') })).toEqual({
    reason: { name: 'RangeError', message: 'too far' },
  });
});

it.each([
  ['Response', new Response('paid')],
  ['Observable', of(1)],
  ['Readable', Readable.from([])],
])('refuses a %s, which would come back empty', (name, value) => {
  expect(() => values.encode({ value })).toThrow(`it holds a ${name}`);
});

it('refuses to fingerprint an object whose state is private', () => {
  class Money {
    #cents = 1;
    isFree = () => this.#cents === 0;
  }
  expect(() => fingerprint(new Money())).toThrow('private fields');
});

describe('an entity that has getters of its own', () => {
  class Cart {
    count = 2;
    get total() {
      return this.count * 5;
    }
  }
  const carts = new StepValues({ entityMetadatas: [{ name: 'Cart', target: Cart }] });
  const cartWith = (name, get) => Object.defineProperty(new Cart(), name, { get, enumerable: true });

  it('is saved without those that its class has, which then follow its data', () => {
    const cart = cartWith('total', () => assert.fail('it was called'));
    for (const saved of [carts.decode(carts.encode(cart)), carts.copy(cart)])
      expect({ ...Object.assign(saved, { count: 3 }) }).toEqual({ count: 3, total: 15 });
  });

  it('is saved with the value of any other', () => {
    expect({ ...carts.decode(carts.encode(cartWith('note', () => 'gift'))) }).toEqual({
      count: 2,
      note: 'gift',
    });
  });

  it('opens after its class has lost the getter', () => {
    expect({ ...values.decode(['entity', { lines: 1 }, 'Order', 'total']) }).toEqual({ lines: 1 });
  });
});
