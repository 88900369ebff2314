import type { Verdict } from '../catalog/index.js';

export type Details = Record<string, unknown>;

/** `short`: the answer is likely to change soon. */
export type CacheLife = 'full' | 'short' | 'none';

/**
 * What an answer does to its route. A `fault` counts towards opening the circuit breaker. A `halt` stops the
 * route at once, because more requests would get our address blocked. An error about one identifier is
 * `none`, so that one caller's bad input cannot close a route to everyone.
 */
export type RouteImpact = 'none' | 'fault' | 'halt';

/** One route's answer for one identifier. With `unsent`, the route provably did nothing. */
export type Answer =
  | { status: 'settled'; verdict: Verdict; details: Details; impact: 'none'; cacheLife: CacheLife }
  | { status: 'unknown' | 'failed' | 'unsent'; details: Details; impact: RouteImpact; uncovered?: true };

/** The vendor gave no usable answer, or said that it is in trouble. */
export function isFault({ status, impact }: Answer): boolean {
  return status === 'failed' || impact !== 'none';
}

export function settled(verdict: Verdict, details: Details, cacheLife: CacheLife = 'full'): Answer {
  return { status: 'settled', verdict, details: withoutUndefined(details), impact: 'none', cacheLife };
}

/** A domain that accepts every address proves nothing of one mailbox, whichever vendor says so. */
export function deliverable(details: Details, domainAcceptsAll: boolean): Answer {
  return domainAcceptsAll ? settled('risky', { ...details, reason: 'catch_all' }) : settled('valid', details);
}

export function unknown(reason: string, details: Details = {}, impact: RouteImpact = 'none'): Answer {
  return { status: 'unknown', details: withoutUndefined({ ...details, reason }), impact };
}

/** The route does not cover this country or kind of number, and sent nothing. So the next route may be asked. */
export function uncovered(reason: string, country: string): Answer {
  return { status: 'unknown', details: { country, reason }, impact: 'none', uncovered: true };
}

export function failed(reason: string, details: Details = {}, impact: RouteImpact = 'fault'): Answer {
  return { status: 'failed', details: { ...details, reason }, impact };
}

export function unsent(reason: string): Answer {
  return { status: 'unsent', details: { reason }, impact: 'fault' };
}

/** Not a byte of the request was written. */
export const UNREACHABLE = unsent('unreachable');

/** The vendor refused our key, credit or permissions. It did nothing, so the next route may be asked. */
export function accountRefused(details: Details, impact: RouteImpact = 'fault'): Answer {
  return { status: 'unsent', details: { ...details, reason: 'vendor_account' }, impact };
}

/** A vendor's value if it looks like a code. Free text is dropped, because it may quote our API key. */
export function asCode(value: unknown): string | undefined {
  return typeof value === 'string' && /^[\w-]{1,40}$/.test(value) ? value : undefined;
}

export function asText(value: unknown): string | undefined {
  return typeof value === 'string' && value !== '' ? value.slice(0, 500) : undefined;
}

export function asFlag(value: unknown): boolean | undefined {
  return typeof value === 'boolean' ? value : undefined;
}

/** Drops absent members, so that details are the same before and after they are stored as JSON. */
function withoutUndefined(details: Details): Details {
  return Object.fromEntries(Object.entries(details).filter(([, value]) => value !== undefined));
}
