import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { deriveKey } from '../../src/client/index.js';
import { randomKey } from '../../src/client/keys.js';

test('a derived key never changes, or an upgrade would pay for finished work again', () => {
  expect(deriveKey('signup', 42, { b: [1, 2], a: 'é' })).toBe('5wf2MRlRiU0P7gQfCdNDXVxNm5491sDYeL4_G31Cfms');
});

test("it is Node's SHA-256 of the parts' JSON, in base64url, for any text", () => {
  const unit = fc.oneof(fc.string({ unit: 'binary', maxLength: 4 }), fc.constantFrom('\ud800', '\udc00'));
  fc.assert(
    fc.property(fc.array(fc.string({ unit, size: 'medium' }), { minLength: 1 }), (parts) => {
      expect(deriveKey(...parts)).toBe(
        createHash('sha256').update(JSON.stringify(parts)).digest('base64url'),
      );
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('random keys are distinct UUIDs', () => {
  const keys = Array.from({ length: 200 }, randomKey);

  expect(new Set(keys).size).toBe(keys.length);
  for (const key of keys)
    expect(key).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
});

test('the order of members, and members that are undefined, do not matter', () => {
  expect(deriveKey({ a: 1, b: { c: 2, d: 3 }, e: undefined })).toBe(deriveKey({ b: { d: 3, c: 2 }, a: 1 }));
});

test('everything else does', () => {
  const work = [
    ['ab', 'c'],
    ['a', 'bc'],
    [1],
    ['1'],
    [[1, 2]],
    [[2, 1]],
    [1, 2],
    [new Date(0)],
    [new Date(1)],
    [7n],
  ];

  expect(new Set(work.map((parts) => deriveKey(...parts))).size).toBe(work.length);
});

test.each([[[]], [['user', undefined]], [[null]], [[NaN]], [[new Map()]], [[{ id: Promise.resolve(1) }]]])(
  'refuses %p, which would give unrelated work one key',
  (parts) => {
    expect(() => deriveKey(...parts)).toThrow('deriveKey');
  },
);
