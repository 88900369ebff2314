import type { Verdict } from '../catalog/index.js';

export type Details = Record<string, unknown>;

/** The result of a check. Callers that shared a vendor call get the same object: do not change it. */
export type Outcome =
  /** `short` marks an answer that is likely to change soon. */
  | { status: 'settled'; verdict: Verdict; details: Details; cacheTtlMs: number; short?: true }
  | { status: 'unknown' | 'failed'; details: Details }
  /** Every route provably did nothing. */
  | { status: 'unsent'; details: Details };

/**
 * What an answer says about its route. A `fault` counts towards opening the breaker. A `halt` stops the
 * route at once, because asking on would get us blocked. Trouble with one identifier is neither, or one
 * caller's bad input could close a route to everyone.
 */
export type Harm = 'none' | 'fault' | 'halt';

/** One route's answer for one identifier. */
export type Answer =
  | { status: 'settled'; verdict: Verdict; details: Details; harm: 'none'; life: 'full' | 'short' | 'none' }
  | { status: 'unknown' | 'failed' | 'unsent'; details: Details; harm: Harm };

export function settled(
  verdict: Verdict,
  details: Details,
  life: 'full' | 'short' | 'none' = 'full',
): Answer {
  return { status: 'settled', verdict, details, harm: 'none', life };
}

export function unknown(reason: string, details: Details = {}, harm: Harm = 'none'): Answer {
  return { status: 'unknown', details: { ...details, reason }, harm };
}

export function failed(reason: string, details: Details = {}, harm: Harm = 'fault'): Answer {
  return { status: 'failed', details: { ...details, reason }, harm };
}

export function unsent(reason: string): Answer {
  return { status: 'unsent', details: { reason }, harm: 'fault' };
}

/** Not a byte of the request was written. */
export const UNREACHABLE = unsent('unreachable');

/** The vendor refused our key, credit or permissions. It did nothing, so the next route may be asked. */
export function accountRefused(details: Details, harm: Harm = 'fault'): Answer {
  return { status: 'unsent', details: { ...details, reason: 'vendor_account' }, harm };
}

/** A vendor's value if it looks like a code. Its prose may quote our key, so that never reaches a caller. */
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
export function present(details: Details): Details {
  return Object.fromEntries(Object.entries(details).filter(([, value]) => value !== undefined));
}
