import { jest } from '@jest/globals';
import { Headroom } from '../../src/service/billing/headroom.js';

const MAX_COST = 1000n;
const AMPLE = { available: 20_000n * MAX_COST, remainingCalls: 6400 };

function headroomWith(reading) {
  const headroom = new Headroom();
  headroom.record(1, reading);
  return headroom;
}

beforeEach(() => jest.spyOn(performance, 'now').mockReturnValue(1000));
afterEach(() => jest.restoreAllMocks());

it('skips the hold only for the account that was read', () => {
  const headroom = headroomWith(AMPLE);
  expect([headroom.trySkipHold(1, 'a', MAX_COST), headroom.trySkipHold(2, 'b', MAX_COST)]).toEqual([
    true,
    false,
  ]);
});

it.each([
  ['funds that other calls could use up', { ...AMPLE, available: AMPLE.available - 1n }],
  ['little room under its rate limit', { ...AMPLE, remainingCalls: 999 }],
])('does not skip the hold for an account with %s', (_what, reading) => {
  expect(headroomWith(reading).trySkipHold(1, 'a', MAX_COST)).toBe(false);
});

it('does not trust an old reading', () => {
  const headroom = headroomWith(AMPLE);
  performance.now.mockReturnValue(1250);
  expect(headroom.trySkipHold(1, 'a', MAX_COST)).toBe(false);
});

it('keeps uncounted calls to a small share of the burst, however often the account is read', () => {
  const headroom = headroomWith(AMPLE);
  const skippedHold = Array.from({ length: 200 }, (_, index) => {
    headroom.record(1, AMPLE);
    return headroom.trySkipHold(1, String(index), MAX_COST);
  });
  expect(skippedHold.filter(Boolean)).toHaveLength(100);
  headroom.forget(1, '0');
  expect(headroom.trySkipHold(1, 'next', MAX_COST)).toBe(true);
});
