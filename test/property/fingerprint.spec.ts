import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { fingerprint } from '../../src/idempotency/codec/fingerprint.js';
import { seed } from './seed.js';

const options = { seed, numRuns: 1000 };
const hex = (payload: unknown) => fingerprint(payload).toString('hex');

/** Few and confusable parts, so that near misses are common. */
const names = fc.constantFrom(
  '',
  'a',
  'b',
  '1',
  '__proto__',
  'toJSON',
  'then',
  'a":1,"b',
  '\ud800',
  '\ufffd',
);
const scalars = fc.oneof(
  fc.constantFrom(null, true, false, 0, 1, 1.5, 'null', 'true', '1,', '[]', '{}'),
  names,
);
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    scalars,
    fc.array(tie('json'), { maxLength: 3 }),
    fc.array(fc.tuple(names, tie('json')), { maxLength: 3 }).map(Object.fromEntries),
  ),
}));

function reversed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(reversed);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .map(([name, member]) => [name, reversed(member)])
      .reverse(),
  );
}

test('whitespace and the order of members do not matter', () => {
  fc.assert(
    fc.property(fc.oneof(json, fc.jsonValue()), (value) => {
      expect(hex(JSON.parse(JSON.stringify(reversed(value), null, 2)))).toBe(
        hex(JSON.parse(JSON.stringify(value))),
      );
    }),
    options,
  );
});

test('no two different JSON values share a fingerprint', () => {
  const seen = new Map<string, unknown>();
  for (const sample of fc.sample(json, { seed, numRuns: 20_000 })) {
    const value: unknown = JSON.parse(JSON.stringify(sample));
    const twin = seen.get(hex(value));
    if (twin !== undefined && !isDeepStrictEqual(twin, value)) expect(value).toStrictEqual(twin);
    seen.set(hex(value), value);
  }
  expect(seen.size).toBeGreaterThan(2000);
});

test('bytes differ from any other bytes, and from their own text and JSON forms', () => {
  fc.assert(
    fc.property(fc.uint8Array({ minLength: 1 }), fc.nat(), (array, at) => {
      const [bytes, changed] = [Buffer.from(array), Buffer.from(array)];
      changed[at % changed.length]! ^= 1;
      const others = [changed, bytes.subarray(1), bytes.toString('latin1'), bytes.toJSON(), [...bytes]];
      expect(others.map(hex)).not.toContain(hex(bytes));
      expect(hex(Buffer.concat([changed, bytes]).subarray(changed.length))).toBe(hex(bytes));
    }),
    options,
  );
});
