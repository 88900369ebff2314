import { isIPv4, isIPv6 } from 'node:net';
import { isEmail } from 'class-validator';
import { settled, type Answer } from '../outcome.js';

/** `isEmail` lets these through in quoted and non-ASCII local parts, and throws on a lone surrogate. */
const FORBIDDEN = /["\s\p{Cc}\p{Cf}\p{Cs}]/u;
/** A domain that normalising could not turn into ASCII is not one that DNS can hold. */
const ASCII_DOMAIN = /@[a-z\d.-]+$/i;

const QUOTED_LOCAL_PART = /^"(?:[^"\\\p{Cc}]|\\[ -~])*"$/u;
/** RFC 6531 allows these, such as emoji, and `isEmail` does not. */
const ASTRAL = /[\u{10000}-\u{10ffff}]/gu;
const MAX_LOCAL_PART_BYTES = 64;

export function checkEmail(email: string): Answer {
  return precheckEmail(email) ?? settled('valid', { domain: domainOf(email) });
}

/** The verdict on an address that is malformed, or so unusual that vendors would call it malformed. */
export function precheckEmail(email: string): Answer | undefined {
  if (!email.includes('@')) return settled('invalid', { reason: 'missing_at_sign' });
  if (isOrdinary(email)) return undefined;
  const reason = whyUnusual(email);
  if (reason) return settled('risky', { domain: domainOf(email), reason });
  return settled('invalid', { reason: FORBIDDEN.test(email) ? 'forbidden_character' : 'invalid_syntax' });
}

function isOrdinary(email: string): boolean {
  return !FORBIDDEN.test(email) && ASCII_DOMAIN.test(email) && isEmail(email);
}

/** For an address that the RFCs allow and many mail systems refuse. Each rare part is swapped for a plain one. */
function whyUnusual(email: string): string | undefined {
  const domain = domainOf(email);
  const local = email.slice(0, -domain.length - 1);
  if (Buffer.byteLength(local) > MAX_LOCAL_PART_BYTES) return undefined;
  const isQuoted = QUOTED_LOCAL_PART.test(local);
  const isLiteral = isAddressLiteral(domain);
  if (!isOrdinary(`${isQuoted ? 'a' : local.replace(ASTRAL, 'a')}@${isLiteral ? 'a.example' : domain}`)) {
    return undefined;
  }
  if (isLiteral) return 'address_literal';
  return isQuoted ? 'quoted_local_part' : 'unusual_character';
}

function isAddressLiteral(domain: string): boolean {
  const [, v6, v4] = /^\[(?:ipv6:(.*)|(.*))\]$/i.exec(domain) ?? [];
  return isIPv6(v6 ?? '') || isIPv4(v4 ?? '');
}

export function domainOf(email: string): string {
  return email.slice(email.lastIndexOf('@') + 1);
}
