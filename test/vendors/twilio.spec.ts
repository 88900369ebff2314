import { describe, expect, it } from '@jest/globals';
import { endedAs, reply, settledAs, SHORT_MS, wireVendor } from '../support/vendor-routing.js';

const NUMBER = '+14155552671';
const KEYS = { TWILIO_API_KEY: 'SK1', TWILIO_API_SECRET: 'secret' };
const TYPE = 'line_type_intelligence';
const STATUS = 'line_status';

function lookup(fields: object) {
  return {
    calling_country_code: '1',
    country_code: 'US',
    phone_number: NUMBER,
    national_format: '(415) 555-2671',
    valid: true,
    validation_errors: null,
    line_status: null,
    line_type_intelligence: null,
    url: `https://lookups.twilio.com/v2/PhoneNumbers/${NUMBER}`,
    ...fields,
  };
}

function twilio(name: string, respond: ReturnType<typeof reply>, env: Record<string, string> = KEYS) {
  return wireVendor('phone', { vendor: 'twilio', package: name }, env, respond);
}

async function outcomeOf(name: string, status: number, body: object | string) {
  const { check, server } = await twilio(name, reply(status, body));
  const outcome = await check(NUMBER);
  expect(server.calls).toHaveLength(1);
  return outcome;
}

const inPackage = (name: string, result: object) =>
  outcomeOf(name, 200, lookup({ [name]: { error_code: null, ...result } }));

describe('Twilio Lookup', () => {
  it.each([
    [KEYS, 'SK1:secret'],
    [{ TWILIO_ACCOUNT_SID: 'AC1', TWILIO_AUTH_TOKEN: 'token' }, 'AC1:token'],
  ])('asks for one package, in E.164, with Basic credentials from %j', async (env, credentials) => {
    const { check, server } = await twilio(STATUS, reply(200), env);
    await check('+1 (415) 555-2671');
    expect(server.calls).toMatchObject([
      {
        method: 'GET',
        url: '/v2/PhoneNumbers/%2B14155552671?Fields=line_status',
        headers: { authorization: `Basic ${btoa(credentials)}` },
      },
    ]);
  });

  it('does not send text that is no number', async () => {
    const { check, server } = await twilio(TYPE, reply(200));
    expect(await check('../Accounts')).toEqual(settledAs('invalid', { reason: 'not_a_number' }));
    expect(server.calls).toEqual([]);
  });

  it.each([
    [['TOO_LONG'], 'too_long'],
    [[], 'invalid_number'],
    [null, 'invalid_number'],
  ])('calls valid:false with errors %j invalid', async (errors, reason) => {
    const body = lookup({ valid: false, validation_errors: errors });
    expect(await outcomeOf(TYPE, 200, body)).toEqual(settledAs('invalid', { reason }));
  });

  it.each(
    'mobile landline fixedVoip nonFixedVoip tollFree personal premium sharedCost uan voicemail pager'.split(
      ' ',
    ),
  )('calls line type %s valid', async (type) => {
    const result = { type, carrier_name: 'Acme', mobile_country_code: '310', mobile_network_code: null };
    expect(await inPackage(TYPE, result)).toStrictEqual(
      settledAs('valid', { country: 'US', line_type: type, carrier: 'Acme', mobile_country_code: '310' }),
    );
  });

  it.each(['unknown', null, 'satellite'])('has no verdict on line type %s', async (type) => {
    expect(await inPackage(TYPE, { type })).toMatchObject(endedAs('unknown', 'no_verdict'));
  });

  it.each([
    ['active', settledAs('valid', { line_status: 'active' })],
    ['Reachable', settledAs('valid', { line_status: 'reachable' })],
    ['unreachable', settledAs('valid', { line_status: 'unreachable' }, SHORT_MS)],
    ['Inactive', settledAs('invalid', { reason: 'inactive' })],
    ['unknown', endedAs('unknown', 'no_verdict')],
    ['porting', endedAs('unknown', 'no_verdict')],
  ])('reads line status %s', async (status, expected) => {
    expect(await inPackage(STATUS, { status })).toMatchObject(expected);
  });

  it.each([
    [60600, 'unknown', 'no_coverage'],
    [60607, 'unknown', 'no_coverage'],
    [60610, 'unknown', 'no_coverage'],
    [60612, 'unknown', 'no_coverage'],
    [60601, 'failed', 'vendor_account'],
    [60606, 'unsent', 'vendor_account'],
    [60614, 'failed', 'vendor_account'],
    [60619, 'unsent', 'vendor_account'],
    [20003, 'unsent', 'vendor_account'],
    [60608, 'failed', 'unavailable'],
    [60616, 'failed', 'rate_limited'],
    [60626, 'failed', 'rate_limited'],
    [61234, 'failed', 'vendor_error'],
  ] as const)('reads error %i, in a package or as an HTTP error, as %s', async (code, status, reason) => {
    const expected = endedAs(status, reason, { vendor_code: code });
    expect(await inPackage(TYPE, { type: 'mobile', error_code: code })).toEqual(expected);
    expect(await outcomeOf(TYPE, 400, { code, message: 'No', more_info: '', status: 400 })).toEqual(expected);
  });

  it.each([
    [429, { code: 20429, status: 429 }, endedAs('unsent', 'rate_limited')],
    [502, '<html>', endedAs('failed', 'http_error', { http_status: 502 })],
    [503, { code: 20503 }, endedAs('unsent', 'unavailable')],
    [200, lookup({}), endedAs('failed', 'bad_response')],
    [200, { phone_number: NUMBER }, endedAs('failed', 'bad_response')],
    [200, '', endedAs('failed', 'bad_response')],
  ])('takes no verdict from HTTP %i, case %#', async (status, body, expected) => {
    expect(await outcomeOf(TYPE, status, body)).toEqual(expected);
  });

  it.each([
    [60601, true],
    [60626, true],
    [60600, true],
    [60608, false],
  ])('after a run of error %i, is available for other numbers: %s', async (code, available) => {
    const { check, isAvailable } = await twilio(TYPE, reply(200, lookup({ [TYPE]: { error_code: code } })));
    for (let call = 0; call < 5; call++) await check(NUMBER);
    expect(isAvailable('+442079460958')).toBe(available);
  });
});
