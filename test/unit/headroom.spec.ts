import { jest } from '@jest/globals';
import { Headroom } from '../../src/service/billing/headroom.js';

const DEAREST = 1000n;
const AMPLE = { available: 20_000n * DEAREST, room: 6400 };

function headroomWith(reading) {
  const headroom = new Headroom();
  headroom.note(1, reading);
  return headroom;
}

beforeEach(() => jest.spyOn(performance, 'now').mockReturnValue(1000));
afterEach(() => jest.restoreAllMocks());

it('waves through only the account that was read', () => {
  const headroom = headroomWith(AMPLE);
  expect([headroom.wave(1, 'a', DEAREST), headroom.wave(2, 'b', DEAREST)]).toEqual([true, false]);
});

it.each([
  ['funds that other calls could use up', { ...AMPLE, available: AMPLE.available - 1n }],
  ['little room under its rate limit', { ...AMPLE, room: 999 }],
])('does not wave through an account with %s', (_what, reading) => {
  expect(headroomWith(reading).wave(1, 'a', DEAREST)).toBe(false);
});

it('does not trust an old reading', () => {
  const headroom = headroomWith(AMPLE);
  performance.now.mockReturnValue(1250);
  expect(headroom.wave(1, 'a', DEAREST)).toBe(false);
});

it('keeps uncounted calls to a small share of the burst, however often the account is read', () => {
  const headroom = headroomWith(AMPLE);
  const waved = Array.from({ length: 200 }, (_, index) => {
    headroom.note(1, AMPLE);
    return headroom.wave(1, String(index), DEAREST);
  });
  expect(waved.filter(Boolean)).toHaveLength(100);
  headroom.forget(1, '0');
  expect(headroom.wave(1, 'next', DEAREST)).toBe(true);
});
