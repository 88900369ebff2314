import { hash } from 'node:crypto';
import { deriveKey, type VerificationRequest } from '../../client/index.js';
import type { IdentifierKind } from '../../service/catalog/identifier.js';
import type { JobFields } from './job-record.js';
import type { Subject } from './subject.js';

// The service stores these keys, so any change to what goes into one would make jobs pay for their rows again.

/** `name` is the value of `--job`. This calls `hash` because `deriveKey` refuses parts that are undefined. */
export function rowKey(job: JobFields, name = '', round: number, request: VerificationRequest): string {
  const { identifier, country, products } = request;
  const parts = [job.keySecret, name, job.freshSalt, round, identifier, country, products];
  return `bulk-v2-${hash('sha256', JSON.stringify(parts), 'base64url')}`;
}

/** The key that version 0.1 used. It has no secret, so no new job may send it. */
export function legacyKey(name = '', round: number, request: VerificationRequest): string {
  return `bulk-${deriveKey(name, round, request)}`;
}

const VAT_NAME = /^(?:N[°O]\.? ?)?(?:VAT|TVA|BTW|UID|NIP|UST|MWST|CVR|[CN]IF|(?:P\.? ?|PARTITA )?IVA)/i;
const VAT_PREFIX = /^[a-z]{2}[ .-]{0,3}[a-z]{0,2}[ .-]{0,3}\d/i;

/** What version 0.1 sent for a row: the identifier as it was typed. */
export function legacySubject(kind: IdentifierKind, identifier: string, country?: string): Subject {
  const needed = country !== undefined && dependsOnCountry(kind, identifier, country);
  return { identifier, country: needed ? country : undefined };
}

function dependsOnCountry(kind: IdentifierKind, identifier: string, country: string): boolean {
  if (kind === 'phone') return !/^\D*[+＋]/.test(identifier);
  if (kind !== 'vat') return false;
  return VAT_NAME.test(identifier) || !(country === 'FR' ? /^fr/i : VAT_PREFIX).test(identifier);
}
