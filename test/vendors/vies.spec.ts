import { describe, expect, it } from '@jest/globals';
import type { Respond } from '../support/vendor.js';
import {
  endedAs,
  reply,
  settledAs,
  SHORT_MS,
  wireVendor,
  type WireRequest,
} from '../support/vendor-routing.js';

const GERMAN = 'DE136695976';
const FRENCH = 'FR40303265045';
const DATE = '2026-11-02T09:15:00.000Z';

const registered = (fields: object = {}) => ({
  countryCode: 'DE',
  vatNumber: '136695976',
  requestDate: DATE,
  valid: true,
  requestIdentifier: '',
  name: '---',
  address: 'N/A',
  traderNameMatch: 'NOT_PROCESSED',
  ...fields,
});
const error = (code: string) => ({ actionSucceed: false, errorWrappers: [{ error: code }] });
const vies = (respond: Respond<WireRequest>, route: object = {}) =>
  wireVendor('vat', { vendor: 'vies', ...route }, {}, respond);

describe('VIES', () => {
  it.each([
    ['de 136 695 976', { countryCode: 'DE', vatNumber: '136695976' }],
    ['GR094259216', { countryCode: 'EL', vatNumber: '094259216' }],
    ['XI980780684', { countryCode: 'XI', vatNumber: '980780684' }],
    ['ATU13585627', { countryCode: 'AT', vatNumber: 'U13585627' }],
    // Its check digit is wrong, which is for VIES to say.
    ['DE136695977', { countryCode: 'DE', vatNumber: '136695977' }],
  ])('sends %s with its prefix split off', async (typed, body) => {
    const { check, server } = await vies(() => registered());
    await check(typed);
    expect(server.calls).toMatchObject([
      { method: 'POST', url: '/check-vat-number', headers: { 'content-type': 'application/json' } },
    ]);
    expect(JSON.parse(server.calls[0]!.body)).toEqual(body);
  });

  it("gives the consultation number that the route's requester earns, and a tidy address", async () => {
    const answer = registered({
      requestIdentifier: 'WAPIAAAA',
      name: 'ACME',
      address: '\n1 RUE X \n75001 PARIS\n',
    });
    const { check, server } = await vies(() => answer, { requester: GERMAN });
    expect(await check(FRENCH)).toEqual(
      settledAs('valid', {
        name: 'ACME',
        address: '1 RUE X, 75001 PARIS',
        consultation_number: 'WAPIAAAA',
        request_date: DATE,
      }),
    );
    expect(JSON.parse(server.calls[0]!.body)).toMatchObject({
      requesterMemberStateCode: 'DE',
      requesterNumber: '136695976',
    });
  });

  it.each([
    [true, settledAs('valid', { request_date: DATE })],
    [false, settledAs('invalid', { request_date: DATE, reason: 'not_registered' }, SHORT_MS)],
  ])('reads valid:%s, and leaves out what is withheld', async (valid, expected) => {
    const { check } = await vies(() => registered({ valid }));
    expect(await check(GERMAN)).toStrictEqual(expected);
  });

  it.each([
    ['INVALID_INPUT', 'failed', 'vendor_error'],
    ['INVALID_REQUESTER_INFO', 'unsent', 'vendor_account'],
    ['SERVICE_UNAVAILABLE', 'failed', 'unavailable'],
    ['MS_UNAVAILABLE', 'unknown', 'country_unavailable'],
    ['TIMEOUT', 'unknown', 'country_unavailable'],
    ['VAT_BLOCKED', 'unknown', 'number_blocked'],
    ['IP_BLOCKED', 'unsent', 'vendor_account'],
    ['GLOBAL_MAX_CONCURRENT_REQ', 'failed', 'rate_limited'],
    ['GLOBAL_MAX_CONCURRENT_REQ_TIME', 'failed', 'rate_limited'],
    ['MS_MAX_CONCURRENT_REQ', 'failed', 'rate_limited'],
    ['MS_MAX_CONCURRENT_REQ_TIME', 'failed', 'rate_limited'],
    ['BRAND_NEW', 'failed', 'vendor_error'],
  ] as const)('reads %s inside a 200 as %s', async (code, status, reason) => {
    const { check, server } = await vies(() => error(code));
    expect(await check(GERMAN)).toEqual(endedAs(status, reason, { vendor_code: code }));
    expect(server.calls).toHaveLength(1);
  });

  it.each([
    [400, error('VOW-ERR-11'), endedAs('failed', 'http_error')],
    [500, error('VOW-ERR-1'), endedAs('failed', 'vendor_error')],
    [200, '<html>Maintenance</html>', endedAs('failed', 'bad_response')],
    [200, { actionSucceed: false, valid: false }, endedAs('failed', 'bad_response')],
    [200, { valid: false, userError: 'MS_UNAVAILABLE' }, endedAs('unknown', 'country_unavailable')],
  ])('takes no verdict from HTTP %i, case %#', async (status, body, expected) => {
    const { check } = await vies(reply(status, body));
    expect(await check(GERMAN)).toMatchObject(expected);
  });

  it.each([
    ['GB980780684', endedAs('unknown', 'unsupported_country')],
    ['FR123456782', endedAs('unknown', 'unsupported_kind')],
    ['RO1800101123456', endedAs('unknown', 'unsupported_kind')],
    ['none', settledAs('invalid', { reason: 'invalid_format' })],
    ['DE1366959761366959', settledAs('invalid', { reason: 'invalid_format' })],
  ])('does not send %s', async (vat, expected) => {
    const { check, server } = await vies(() => registered());
    expect(await check(vat)).toMatchObject(expected);
    expect(server.calls).toEqual([]);
  });

  it("opens one country's breaker and leaves the others alone", async () => {
    const { check, isAvailable, router, server } = await vies(({ body }) =>
      body.includes('"DE"') ? error('MS_UNAVAILABLE') : registered(),
    );
    for (let call = 0; call < 8; call++) await check(GERMAN);
    expect(server.calls).toHaveLength(5);
    expect(isAvailable(GERMAN)).toBe(false);
    expect(await check(FRENCH)).toMatchObject(settledAs('valid'));
    expect(router.health()).toMatchObject([{ breaker: 'open', troubledCountries: ['DE'] }]);
  });

  it('caps each country by itself', async () => {
    const { check, isAvailable } = await vies(() => registered(), { concurrency: 1, queue: 0 });
    const running = check(GERMAN);
    expect([isAvailable('DE811569869'), isAvailable(FRENCH)]).toEqual([false, true]);
    await running;
  });

  it('stops calling for every country once our address is blocked', async () => {
    const { check, server } = await vies(() => error('IP_BLOCKED'));
    await check(GERMAN);
    expect(await check(FRENCH)).toEqual(endedAs('unsent', 'circuit_open'));
    expect(server.calls).toHaveLength(1);
  });
});
