import { tryNormalize, type IdentifierKind } from '../../service/catalog/identifier.js';
import { isPlainE164 } from '../../service/catalog/phone.js';

/** What a call is about. Rows with the same subject share their keys, and so one charge. */
export interface Subject {
  identifier: string;
  country?: string;
}

/** Gives every spelling of an identifier the same subject, with a country only if the identifier needs one. */
export function normalizedSubject(kind: IdentifierKind, typed: string, country?: string): Subject {
  if (kind === 'phone' && country === undefined && isPlainE164(typed)) return { identifier: typed };
  const identifier = tryNormalize(kind, typed, country);
  // Unreadable text is sent as it is: the service may be newer, and its refusal is free.
  if (identifier === undefined) return { identifier: typed, country };
  const needed = country !== undefined && !namesCountry(kind, identifier);
  return { identifier, country: needed ? country : undefined };
}

function namesCountry(kind: IdentifierKind, normalized: string): boolean {
  return kind === 'phone' ? normalized.startsWith('+') : tryNormalize(kind, normalized) === normalized;
}
