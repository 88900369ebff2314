import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { startJsonServer } from '../support/vendor.js';
import {
  closeAfterTest,
  httpRoute,
  productOn,
  reply,
  routerFor,
  settledAs,
} from '../support/vendor-routing.js';

const ENV = {
  ZEROBOUNCE_API_KEY: 'secret',
  KICKBOX_API_KEY: 'live_secret',
  TWILIO_API_KEY: 'SK1',
  TWILIO_API_SECRET: 'secret',
};
const IDENTIFIERS = { email: 'ada@example.com', phone: '+14155552671', vat: 'DE136695976' };
const TWILIO = { vendor: 'twilio', package: 'line_status' };

let logged;
beforeEach(() => void (logged = jest.spyOn(Logger.prototype, 'error').mockImplementation(() => {})));
afterEach(() => void jest.restoreAllMocks());

async function withSecondRoute(kind, route, respond) {
  const first = closeAfterTest(await startJsonServer('', respond, ({ url }) => url));
  const second = await httpRoute();
  const routing = routerFor(productOn(kind, { ...route, url: first.url }, second.route), ENV);
  return { first, second: second.vendor, ...routing };
}

describe('a vendor that refuses our account', () => {
  it.each([
    ['email', { vendor: 'zerobounce' }, 403, '<html>Forbidden</html>', true],
    ['email', { vendor: 'zerobounce' }, 403, `<html>${' '.repeat(100_000)}</html>`, true],
    ['email', { vendor: 'zerobounce' }, 200, { error: 'Invalid API key secret' }, true],
    ['email', { vendor: 'kickbox' }, 403, { success: false, message: 'Insufficient balance' }, false],
    ['phone', TWILIO, 401, { code: 20003 }, false],
    ['phone', TWILIO, 401, '', false],
    ['phone', TWILIO, 200, { valid: true, line_status: { error_code: 60601 } }, false],
    ['vat', { vendor: 'vies' }, 200, { errorWrappers: [{ error: 'IP_BLOCKED' }] }, true],
  ])(
    'passes the check on at once, and is logged: %s on %j, HTTP %i',
    async (kind, route, status, body, halted) => {
      const { check, first, second } = await withSecondRoute(kind, route, reply(status, body));
      expect(await check(IDENTIFIERS[kind])).toMatchObject(settledAs('valid'));
      expect(await check(IDENTIFIERS[kind])).toMatchObject(settledAs('valid'));
      expect([first.calls.length, second.calls.length]).toEqual([halted ? 1 : 2, 2]);
      expect(logged.mock.calls).toMatchObject([[{ vendor: route.vendor, reason: 'vendor_account', halted }]]);
      expect(JSON.stringify(logged.mock.calls)).not.toMatch(/secret|ada@|4155552671|136695976/);
    },
  );

  it('fails none of the calls that were in flight', async () => {
    const { check, first, second } = await withSecondRoute(
      'email',
      { vendor: 'zerobounce' },
      reply(403, '<html>'),
    );
    const outcomes = await Promise.all(Array.from({ length: 200 }, (_, row) => check(`a${row}@example.com`)));
    expect(outcomes.filter(({ status }) => status === 'settled')).toHaveLength(200);
    expect(first.calls.length).toBeLessThanOrEqual(50);
    expect(second.calls).toHaveLength(200);
    expect(logged).toHaveBeenCalledTimes(1);
  });
});
