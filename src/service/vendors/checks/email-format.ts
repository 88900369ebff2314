import { isEmail } from 'class-validator';
import { settled, type Answer } from '../outcome.js';
import { RouteFields, type Vendor } from '../vendor.js';

/** `isEmail` lets these through in quoted and non-ASCII local parts, and throws on a lone surrogate. */
const FORBIDDEN = /["\s\p{Cc}\p{Cf}\p{Cs}]/u;
/** A domain that normalising could not turn into ASCII is not one that DNS can hold. */
const ASCII_DOMAIN = /@[a-z\d.-]+$/i;

export const emailFormat: Vendor = {
  Fields: RouteFields,
  identifier: 'email',
  builtIn: true,
  open: () => ({ screen: (email) => screenEmail(email) ?? settled('valid', { domain: domainOf(email) }) }),
};

/** The verdict on a malformed address, which is not worth a call to anyone. */
export function screenEmail(email: string): Answer | undefined {
  if (!email.includes('@')) return settled('invalid', { reason: 'missing_at_sign' });
  if (FORBIDDEN.test(email)) return settled('invalid', { reason: 'forbidden_character' });
  if (ASCII_DOMAIN.test(email) && isEmail(email)) return undefined;
  return settled('invalid', { reason: 'invalid_syntax' });
}

export function domainOf(email: string): string {
  return email.slice(email.lastIndexOf('@') + 1);
}
