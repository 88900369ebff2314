import { runInThisContext } from 'node:vm';
import { fingerprint } from '../../src/idempotency/codec/fingerprint.js';

class Base {
  // oxlint-disable-next-line no-unused-private-class-members
  #amount: number;
  constructor(amount: number) {
    this.#amount = amount;
  }
}

class Inherits extends Base {
  currency = 'EUR';
}

/** Private fields as TypeScript writes them for an older target. */
const amounts = new WeakMap();
class Downlevelled {
  currency = 'EUR';
  get amount() {
    return amounts.get(this);
  }
}

it.each([new Base(1), new Inherits(1), { nested: [new Inherits(1)] }, new Downlevelled()])(
  'refuses %p, which may hide state',
  (payload) => {
    expect(() => fingerprint(payload)).toThrow('no toJSON');
  },
);

it.each([
  ['TypeScript', '_Money_amount.set(this, void 0)'],
  ['SWC', '_class_private_field_init(this, _amount, {})'],
  ['esbuild', '__privateAdd(this, _amount)'],
])('refuses an instance with a private field as %s compiles it, which only a method reads', (_name, line) => {
  const Money = runInThisContext(`(class { constructor() { ${line} } toString() {} })`);
  const instance = Object.assign(Object.create(Money.prototype), { currency: 'EUR' });
  expect(() => fingerprint(instance)).toThrow('no toJSON');
});

it.each([Symbol('amount'), 'amount'])(
  'refuses an instance whose methods may read the hidden member %p',
  (name) => {
    class Money {
      currency = 'EUR';
      toString() {}
    }
    expect(() => fingerprint(Object.defineProperty(new Money(), name, { value: 5 }))).toThrow('no toJSON');
  },
);

it.each(['class{#a}', 'class{b;#a}', 'class{b(){}#a}', 'class{/**/#a}', 'class{b\n#\\u0061}', 'class{#é}'])(
  'refuses an instance of %j',
  (source) => {
    const instance = Object.assign(new (runInThisContext(`(${source})`))(), { currency: 'EUR' });
    expect(() => fingerprint(instance)).toThrow('no toJSON');
  },
);

it('takes any other instance as its members, whatever its source mentions', () => {
  class Dto {
    note = 'this.#amount';
    validate() {}
  }
  expect(fingerprint(new (class extends Dto {})())).toEqual(fingerprint({ note: 'this.#amount' }));
});

it('goes by toJSON, on an instance and on a plain object', () => {
  class Money extends Base {
    toJSON() {
      return 5;
    }
  }
  expect([fingerprint(new Money(5)), fingerprint({ toJSON: () => 5 })]).toEqual([
    fingerprint(5),
    fingerprint(5),
  ]);
});
