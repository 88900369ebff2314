import { Resolver } from 'node:dns/promises';
import { BlockList, isIP } from 'node:net';
import { isFQDN } from 'class-validator';
import { timeout, TimeoutStrategy, type TimeoutPolicy } from 'cockatiel';
import { disposableEmailBlocklistSet } from 'disposable-email-domains-js';
import { MustBe, Optional, type Verdict } from '../../catalog/index.js';
import { settled, unknown, type Answer, type Details } from '../outcome.js';
import { RemoteRoute, type Remote, type Adapter, type Env } from '../vendor.js';
import { domainOf, precheckEmail } from './email-format.js';

const DEFAULT_PROBE_DOMAIN = 'gmail.com';
const MAX_MX_SHOWN = 5;
/** The limit that SPF puts on the same look-ups (RFC 7208 section 4.6.4). */
const MAX_MX_RESOLVED = 10;
const SERVERS = 'IP addresses, each with an optional port, such as 10.0.0.2 or 127.0.0.1:5353';

/** Addresses that name the sender's own machine or none, which domains publish to receive no mail. */
const UNROUTABLE = new BlockList();
UNROUTABLE.addSubnet('0.0.0.0', 8);
UNROUTABLE.addSubnet('127.0.0.0', 8);
UNROUTABLE.addSubnet('::', 127, 'ipv6');

export class EmailDomain extends RemoteRoute {
  override timeout_ms = 8000;
  override concurrency = 128;

  @Optional()
  @MustBe(`a list of ${SERVERS}`, isServerList)
  dns_servers?: string[];

  open(env: Env): Adapter {
    const disposable = disposableEmailBlocklistSet();
    return {
      precheck(email) {
        const syntax = precheckEmail(email);
        // An unusual local part still has a domain to look up.
        const hasDomain = !syntax || (hasVerdict(syntax, 'risky') && !email.endsWith(']'));
        return hasDomain ? precheckDisposable(domainOf(email), disposable) : syntax;
      },
      remote: new MailDns(this, env),
    };
  }
}

function hasVerdict(answer: Answer, verdict: Verdict): boolean {
  return answer.status === 'settled' && answer.verdict === verdict;
}

/** The list holds registered domains, and their subdomains are just as disposable. */
function precheckDisposable(domain: string, disposable: ReadonlySet<string>): Answer | undefined {
  for (let name = domain; name.includes('.'); name = name.slice(name.indexOf('.') + 1)) {
    if (disposable.has(name)) return settled('invalid', { domain, reason: 'disposable' });
  }
  return undefined;
}

/** Whether a domain takes mail, by RFC 5321 section 5.1 and RFC 7505. */
class MailDns implements Remote {
  private readonly resolver: Resolver;
  private readonly probeDomain: string;
  /** Half the deadline is for the domain, and half for the probe that may follow. */
  private readonly halfDeadline: TimeoutPolicy;

  constructor(
    readonly limits: EmailDomain,
    env: Env,
  ) {
    this.halfDeadline = timeout(limits.timeout_ms / 2, TimeoutStrategy.Aggressive);
    this.resolver = new Resolver({ timeout: Math.ceil(limits.timeout_ms / 8), tries: 3 });
    const servers = limits.dns_servers ?? env.DNS_SERVERS?.split(/[\s,]+/).filter(Boolean) ?? [];
    if (servers.length > 0) {
      if (!isServerList(servers)) throw new Error(`DNS_SERVERS must be a comma-separated list of ${SERVERS}`);
      this.resolver.setServers(servers);
    }
    this.probeDomain = env.DNS_PROBE_DOMAIN?.trim() || DEFAULT_PROBE_DOMAIN;
    if (!isFQDN(this.probeDomain)) throw new Error('DNS_PROBE_DOMAIN must be a domain that has MX records');
  }

  async ask(email: string): Promise<Answer> {
    const domain = domainOf(email);
    const answer = await this.halfDeadline
      .execute(() => this.lookUp(domain))
      .catch(() => unknown('dns_error', { domain }));
    if (hasVerdict(answer, 'valid')) {
      const unusual = precheckEmail(email);
      return unusual ? settled('risky', { ...answer.details, ...unusual.details }) : answer;
    }
    // A broken or filtering resolver denies every domain, and would fill the cache with paid false negatives.
    return (await this.resolverWorks()) ? answer : unknown('resolver_unreliable', { domain }, 'fault');
  }

  close(): Promise<void> {
    this.resolver.cancel();
    return Promise.resolve();
  }

  private async lookUp(domain: string): Promise<Answer> {
    const records = await recordsOf(this.resolver.resolveMx(domain));
    if (!records) return settled('invalid', { domain, reason: 'no_such_domain' }, 'short');
    // With no MX record, mail goes to the domain's own address.
    if (records.length === 0) return this.lookUpHosts([domain], { domain, mx: [domain], implicit_mx: true });
    const hosts = records
      .filter(({ exchange }) => exchange !== '')
      .sort((a, b) => a.priority - b.priority)
      .map(({ exchange }) => exchange);
    if (hosts.length === 0) return settled('invalid', { domain, reason: 'null_mx' });
    return this.lookUpHosts(hosts, { domain, mx: hosts.slice(0, MAX_MX_SHOWN) });
  }

  /** One host with an address is enough. Rejects if there is none and DNS gave no answer for some. */
  private async lookUpHosts(hosts: string[], details: Details): Promise<Answer> {
    const names = hosts.filter((host) => !isIP(host) && !/(?:^|\.)localhost$/i.test(host));
    const lookUps = names.slice(0, MAX_MX_RESOLVED).map((name) => this.hasAddress(name));
    // The first address ends the wait, so another host's slow name server does not hold the answer up.
    const first = Promise.any(lookUps.map(async (found) => (await found) || Promise.reject()));
    if (await first.catch(() => false)) return settled('valid', details);
    await Promise.all(lookUps);
    if (names.length > MAX_MX_RESOLVED) return unknown('no_verdict', details);
    // An MX must be a name, but many senders deliver to an address written there.
    if (hosts.some((host) => isIP(host) && isRoutable(host))) {
      return settled('risky', { ...details, reason: 'mx_is_address' });
    }
    return settled('invalid', { domain: details.domain, reason: 'no_mail_server' }, 'short');
  }

  private async hasAddress(host: string): Promise<boolean> {
    const v4 = await recordsOf(this.resolver.resolve4(host));
    if (!v4) return false;
    return v4.some(isRoutable) || ((await recordsOf(this.resolver.resolve6(host))) ?? []).some(isRoutable);
  }

  private resolverWorks(): Promise<boolean> {
    return this.halfDeadline
      .execute(() => this.resolver.resolveMx(this.probeDomain))
      .then(
        (records) => records.some(({ exchange }) => exchange !== ''),
        () => false,
      );
  }
}

function isRoutable(address: string): boolean {
  return !UNROUTABLE.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4');
}

/** Undefined if there is no such domain. Rejects if DNS gave no answer. */
async function recordsOf<T>(query: Promise<T[]>): Promise<T[] | undefined> {
  try {
    return await query;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENODATA') return [];
    if (code === 'ENOTFOUND') return undefined;
    throw error;
  }
}

function isServerList(value: unknown): boolean {
  return Array.isArray(value) && value.length > 0 && value.every(isServer);
}

/** Not left to `setServers`, which aborts the process on port 0 and wraps a port that is too high. */
function isServer(server: unknown): boolean {
  if (typeof server !== 'string') return false;
  const [, v6, v4, port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(server) ?? [];
  return (
    isIP(v6 ?? v4 ?? server) !== 0 && (port === undefined || (Number(port) >= 1 && Number(port) <= 65_535))
  );
}
