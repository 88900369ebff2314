import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { endedAs, reply, settledAs, SHORT_MS, wireVendor } from '../support/vendor-routing.js';

const EMAIL = 'ada+news@example.com';

function validation(status: string, sub_status: string) {
  return {
    address: EMAIL,
    status,
    sub_status,
    free_email: false,
    did_you_mean: null,
    domain_age_days: '9692',
    mx_found: 'true',
    firstname: 'Ada',
    lastname: 'Lovelace',
    gender: 'female',
    city: 'London',
    processed_at: '2026-04-01 02:48:02.592',
  };
}

function zerobounce(status: number, body: object | string) {
  return wireVendor('email', { vendor: 'zerobounce' }, { ZEROBOUNCE_API_KEY: 'zb-key' }, reply(status, body));
}

const rows = (status: string, subStatuses: string, expected: (reason: string) => Record<string, unknown>) =>
  subStatuses.split(' ').map((subStatus) => [status, subStatus, expected(subStatus)] as const);

afterEach(() => void jest.restoreAllMocks());

describe('ZeroBounce', () => {
  it('sends the key, the encoded address, an empty IP and a timeout below ours', async () => {
    const { check, server } = await zerobounce(200, validation('valid', ''));
    await check(EMAIL);
    expect(server.calls).toMatchObject([
      {
        method: 'GET',
        url: '/v2/validate?api_key=zb-key&ip_address=&timeout=15&email=ada%2Bnews%40example.com',
      },
    ]);
  });

  it("drops the owner's personal data", async () => {
    const { check } = await zerobounce(200, { ...validation('valid', ''), did_you_mean: 'ada@example.org' });
    expect(await check(EMAIL)).toStrictEqual(
      settledAs('valid', { free: false, did_you_mean: 'ada@example.org' }),
    );
  });

  it.each([
    ...rows(
      'valid',
      'alias_address leading_period_removed alternate gold ai_agent_mailbox allowed brand_new',
      (reason) => settledAs('valid', { reason }),
    ),
    ...rows(
      'invalid',
      'mailbox_not_found no_dns_entries does_not_accept_mail failed_syntax_check possible_typo unroutable_ip_address',
      (reason) => settledAs('invalid', { reason }),
    ),
    ...rows('invalid', 'mailbox_quota_exceeded', (reason) => settledAs('invalid', { reason }, SHORT_MS)),
    ...rows('valid', 'accept_all role_based_accept_all', () => settledAs('risky', { reason: 'catch_all' })),
    ...rows('catch-all', ' ai_agent_mailbox', () => settledAs('risky', { reason: 'catch_all' })),
    ...rows('spamtrap', '', () => settledAs('invalid', { reason: 'spamtrap' })),
    ...rows('abuse', '', () => settledAs('invalid', { reason: 'abuse' })),
    ...rows('do_not_mail', 'disposable toxic global_suppression possible_trap mx_forward blocked', (reason) =>
      settledAs('invalid', { reason }),
    ),
    ...rows('do_not_mail', 'role_based', () => settledAs('valid', { role: true })),
    ...rows('do_not_mail', 'role_based_catch_all', () => settledAs('risky', { role: true })),
    ...rows(
      'unknown',
      'antispam_system exception_occurred failed_smtp_connection forcible_disconnect greylisted mail_server_did_not_respond mail_server_temporary_error timeout_exceeded',
      (reason) => endedAs('unknown', reason),
    ),
    ...rows('brand_new', '', () => endedAs('unknown', 'no_verdict')),
  ])('reads %s / %s', async (status, subStatus, expected) => {
    const { check } = await zerobounce(200, validation(status, subStatus));
    expect(await check(EMAIL)).toMatchObject(expected);
  });

  it.each([
    ['valid', '', 'risky'],
    ['do_not_mail', 'role_based', 'risky'],
    ['do_not_mail', 'disposable', 'invalid'],
  ])('reads %s / %s on a catch-all domain as %s', async (status, subStatus, verdict) => {
    const { check } = await zerobounce(200, { ...validation(status, subStatus), catchall_domain: true });
    expect(await check(EMAIL)).toMatchObject({ verdict });
  });

  it.each([
    [
      200,
      { error: 'Invalid API Key zb-key or your account ran out of credits' },
      endedAs('unsent', 'vendor_account'),
    ],
    [200, { ...validation('invalid', ''), error: ['No credits'] }, endedAs('unsent', 'vendor_account')],
    [200, { Message: 'Greylisted' }, endedAs('failed', 'bad_response')],
    [200, '<html>', endedAs('failed', 'bad_response')],
    [503, '<html>', endedAs('unsent', 'unavailable')],
    [429, '', endedAs('unsent', 'rate_limited')],
    ...[400, 404, 405, 500, 520, 524].map(
      (status) => [status, '<html>', endedAs('failed', 'http_error', { http_status: status })] as const,
    ),
  ])('takes no verdict from HTTP %i, case %#, and does not ask again', async (status, body, expected) => {
    const { check, server } = await zerobounce(status, body);
    expect(await check(EMAIL)).toEqual(expected);
    expect(server.calls).toHaveLength(1);
  });

  it('does not send a malformed address', async () => {
    const { check, server } = await zerobounce(200, {});
    expect(await check('ada@@example.com')).toMatchObject(settledAs('invalid'));
    expect(server.calls).toEqual([]);
  });

  it('stops at the first key error, and sends one trial five minutes later', async () => {
    const { check, isAvailable, server } = await zerobounce(200, { error: 'Invalid API Key' });
    await check(EMAIL);
    const start = Date.now();
    const clock = jest.spyOn(Date, 'now').mockReturnValue(start + 4 * 60_000);
    expect(isAvailable(EMAIL)).toBe(false);
    expect(await check(EMAIL)).toEqual(endedAs('unsent', 'circuit_open'));

    clock.mockReturnValue(start + 5 * 60_000);
    server.respond = () => validation('valid', '');
    const outcomes = await Promise.all([check('a@example.com'), check('b@example.com')]);
    expect(outcomes.map(({ status }) => status)).toEqual(['settled', 'unsent']);
    expect(server.calls).toHaveLength(2);
    expect(await check('b@example.com')).toMatchObject(settledAs('valid'));
  });
});
