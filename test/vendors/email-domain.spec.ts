import { describe, expect, it } from '@jest/globals';
import { startDns, type Zone } from '../support/dns.js';
import { closeAfterTest, endedAs, routerFor, settledAs, SHORT_MS } from '../support/vendor-routing.js';

const MAIL: Zone = { MX: [[10, 'mx.shop.example']] };
const HOST: Zone = { A: ['192.0.2.25'] };
const NO_SERVER = settledAs('invalid', { reason: 'no_mail_server' }, SHORT_MS);

async function emailDomain(zones: Record<string, Zone>, env: object = {}, product: object = {}) {
  const dns = closeAfterTest(await startDns({ 'mx.shop.example': HOST, 'b.shop.example': HOST, ...zones }));
  const routes = [{ vendor: 'email.domain', timeout_ms: 4000, breaker_failures: 2 }];
  return {
    dns,
    ...routerFor({ id: 'email.domain', routes, ...product }, { DNS_SERVERS: dns.address, ...env }),
  };
}

describe('email.domain', () => {
  it.each<[string, Zone, Record<string, unknown>]>([
    [
      'MX records',
      {
        MX: [
          [20, 'b.shop.example'],
          [10, 'a.shop.example'],
        ],
      },
      settledAs('valid', { domain: 'shop.example', mx: ['a.shop.example', 'b.shop.example'] }),
    ],
    ['a null MX', { MX: [[0, '.']], A: ['192.0.2.1'] }, settledAs('invalid', { reason: 'null_mx' })],
    ['only an A record', { A: ['192.0.2.1'] }, settledAs('valid', { implicit_mx: true })],
    ['only an AAAA record', { AAAA: ['2001:db8::1'] }, settledAs('valid', { implicit_mx: true })],
    ['only a loopback address', { A: ['127.0.0.1'] }, NO_SERVER],
    ['no records', {}, settledAs('invalid', { reason: 'no_mail_server' }, SHORT_MS)],
    ['NXDOMAIN', 'NXDOMAIN', settledAs('invalid', { reason: 'no_such_domain' }, SHORT_MS)],
    ['SERVFAIL', 'SERVFAIL', endedAs('unknown', 'dns_error')],
    ['REFUSED', 'REFUSED', endedAs('unknown', 'dns_error')],
    ['silence', 'SILENCE', endedAs('unknown', 'dns_error')],
  ])('reads %s', async (_, zone, expected) => {
    const { check } = await emailDomain({ 'shop.example': zone });
    expect(await check('Ada@Shop.example')).toMatchObject(expected);
  });

  it.each([
    ['localhost', NO_SERVER],
    ['0.0.0.0', NO_SERVER],
    ['gone.example', NO_SERVER],
    ['empty.example', NO_SERVER],
    ['loop.example', NO_SERVER],
    ['192.0.2.25', settledAs('risky', { reason: 'mx_is_address' })],
    ['v6.example', settledAs('valid')],
    ['lame.example', endedAs('unknown', 'dns_error')],
    ['lame.example gone.example', endedAs('unknown', 'dns_error')],
    ['silent.example localhost mx.shop.example', settledAs('valid')],
  ])('reads an MX of %s', async (hosts, expected) => {
    const { check } = await emailDomain({
      'shop.example': { MX: hosts.split(' ').map((host, priority) => [priority, host]) },
      'empty.example': {},
      'loop.example': { A: ['127.0.0.2', '0.0.0.0'], AAAA: ['::1', '::'] },
      'v6.example': { AAAA: ['2001:db8::25'] },
      'lame.example': 'SERVFAIL',
      'silent.example': 'SILENCE',
    });
    expect(await check('ada@shop.example')).toMatchObject(expected);
  });

  it('looks up the domain of an unusual address, which is at best risky', async () => {
    const { check } = await emailDomain({ 'shop.example': MAIL });
    expect(await check('"ada l"@shop.example')).toMatchObject(
      settledAs('risky', { mx: ['mx.shop.example'] }),
    );
    expect(await check('"ada l"@gone.example')).toMatchObject({ verdict: 'invalid' });
    expect(await check('ada@[192.0.2.1]')).toMatchObject(settledAs('risky', { reason: 'address_literal' }));
  });

  it('looks up an international domain in ASCII, and then its mail server', async () => {
    const { check, dns } = await emailDomain({ 'xn--bcher-kva.example': MAIL });
    expect(await check('ada@Bücher.example')).toMatchObject(settledAs('valid'));
    expect(dns.queries).toEqual(['MX xn--bcher-kva.example', 'A mx.shop.example']);
  });

  it.each([
    ['ada@mailinator.com', 'disposable'],
    ['ada@team.eu.mailinator.com', 'disposable'],
    ['ada@shop..example', 'invalid_syntax'],
  ])('calls %s invalid with no query', async (email, reason) => {
    const { check, dns } = await emailDomain({});
    expect(await check(email)).toMatchObject(settledAs('invalid', { reason }));
    expect(dns.queries).toEqual([]);
  });

  it('does not call a privacy relay disposable', async () => {
    const { check } = await emailDomain({ 'duck.com': MAIL });
    expect(await check('ada@duck.com')).toMatchObject(settledAs('valid'));
  });

  it.each<Zone>(['NXDOMAIN', {}])(
    'stops believing a resolver that answers %j to everything',
    async (zone) => {
      const { check, dns, isAvailable } = await emailDomain({});
      expect(await check('ada@gone.example')).toMatchObject(settledAs('invalid', {}, SHORT_MS));
      dns.zones = { 'gmail.com': zone, 'shop.example': zone };
      expect(await check('ada@shop.example')).toMatchObject(endedAs('unknown', 'resolver_unreliable'));
      await check('ada@shop.example');
      expect(isAvailable('ada@shop.example')).toBe(false);
    },
  );

  it('stays available through any number of broken domains', async () => {
    const { check, isAvailable } = await emailDomain({ 'lame.example': 'SERVFAIL' });
    for (let call = 0; call < 4; call++) await check('ada@lame.example');
    expect(isAvailable('ada@shop.example')).toBe(true);
  });

  it('probes the domain in DNS_PROBE_DOMAIN', async () => {
    const { check, dns } = await emailDomain({ 'corp.example': MAIL }, { DNS_PROBE_DOMAIN: 'corp.example' });
    await check('ada@gone.example');
    expect(dns.queries).toEqual(['MX gone.example', 'MX corp.example']);
  });

  it("prefers the route's own servers", async () => {
    const own = closeAfterTest(await startDns({ 'shop.example': MAIL, 'mx.shop.example': HOST }));
    const routes = [{ vendor: 'email.domain', dns_servers: [own.address] }];
    const { check, dns } = await emailDomain({}, {}, { routes });
    expect(await check('ada@shop.example')).toMatchObject(settledAs('valid'));
    expect(dns.queries).toEqual([]);
  });

  it.each([
    [{ cache_ttl_s: 60 }, 60_000],
    [{ short_cache_ttl_s: 5 }, 5000],
    [{ cache_ttl_s: 0 }, 0],
  ])('gives a short-lived answer the lesser lifetime under %j', async (product, cacheTtlMs) => {
    const { check } = await emailDomain({}, {}, product);
    expect(await check('ada@gone.example')).toMatchObject({ cacheTtlMs });
  });
});
