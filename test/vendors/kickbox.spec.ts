import { describe, expect, it } from '@jest/globals';
import { endedAs, reply, settledAs, SHORT_MS, wireVendor } from '../support/vendor-routing.js';

const EMAIL = 'ada+news@example.com';

function verification(result: string, reason: string, flags: object = {}) {
  return {
    success: true,
    message: null,
    result,
    reason,
    role: false,
    free: false,
    disposable: false,
    accept_all: false,
    did_you_mean: null,
    sendex: 0.7,
    email: EMAIL,
    ...flags,
  };
}

function kickbox(status: number, body: object | string, key = 'live_1', route: object = {}) {
  return wireVendor('email', { vendor: 'kickbox', ...route }, { KICKBOX_API_KEY: key }, reply(status, body));
}

describe('Kickbox', () => {
  it('sends the key in a header, the encoded address and a timeout below ours', async () => {
    const { check, server } = await kickbox(200, {});
    await check(EMAIL);
    expect(server.calls).toMatchObject([
      {
        method: 'GET',
        url: '/v2/verify?timeout=6000&email=ada%2Bnews%40example.com',
        headers: { authorization: 'Bearer live_1' },
      },
    ]);
  });

  it.each([
    ['deliverable', 'accepted_email', {}, settledAs('valid')],
    ['undeliverable', 'rejected_email', {}, settledAs('invalid', { reason: 'rejected_email' })],
    ['undeliverable', 'invalid_domain', {}, settledAs('invalid', { reason: 'invalid_domain' })],
    ['undeliverable', 'invalid_email', {}, settledAs('invalid', { reason: 'invalid_email' })],
    ['undeliverable', 'invalid_smtp', {}, settledAs('invalid', {}, SHORT_MS)],
    ['deliverable', 'accepted_email', { accept_all: true }, settledAs('risky', { reason: 'catch_all' })],
    ['undeliverable', 'brand_new', {}, settledAs('invalid')],
    [
      'risky',
      'low_quality',
      { disposable: true, accept_all: true },
      settledAs('invalid', { reason: 'disposable' }),
    ],
    ['risky', 'low_quality', { accept_all: true }, settledAs('risky', { accept_all: true })],
    ['risky', 'low_quality', { role: true }, settledAs('valid', { role: true })],
    ['risky', 'low_deliverability', {}, settledAs('risky')],
    ['unknown', 'no_connect', {}, endedAs('unknown', 'no_connect')],
    ['unknown', 'timeout', {}, endedAs('unknown', 'timeout')],
    ['unknown', 'unavailable_smtp', {}, endedAs('unknown', 'unavailable_smtp')],
    ['unknown', 'unexpected_error', {}, endedAs('unknown', 'unexpected_error')],
    ['brand_new', '', {}, endedAs('unknown', 'no_verdict')],
    ['undeliverable', 'rejected_email', { success: false }, endedAs('failed', 'vendor_error')],
  ])('reads %s / %s with %j', async (result, reason, flags, expected) => {
    const { check } = await kickbox(200, verification(result, reason, flags));
    expect(await check(EMAIL)).toMatchObject(expected);
  });

  it.each([
    [400, endedAs('failed', 'http_error', { http_status: 400 })],
    [403, endedAs('unsent', 'vendor_account', { http_status: 403 })],
    [429, endedAs('unsent', 'rate_limited')],
    [503, endedAs('unsent', 'unavailable')],
    [500, endedAs('failed', 'http_error', { http_status: 500 })],
  ])('takes no verdict from success:false under HTTP %i', async (status, expected) => {
    const { check, server } = await kickbox(status, { success: false, message: 'Invalid API key live_1' });
    expect(await check(EMAIL)).toEqual(expected);
    expect(server.calls).toHaveLength(1);
  });

  it('takes no verdict from an answer without a result', async () => {
    const { check } = await kickbox(200, { success: true });
    expect(await check(EMAIL)).toEqual(endedAs('failed', 'bad_response'));
  });

  it('refuses a test key unless the route is a sandbox, whose results are marked and not cached', async () => {
    const body = verification('deliverable', 'accepted_email');
    await expect(kickbox(200, body, 'test_1')).rejects.toThrow(/routes\[0\].*KICKBOX_API_KEY is a test key/);
    const { check } = await kickbox(200, body, 'test_1', { sandbox: true });
    expect(await check(EMAIL)).toMatchObject(settledAs('valid', { sandbox: true }, 0));
  });
});
