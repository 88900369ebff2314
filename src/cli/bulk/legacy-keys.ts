import type { IdentifierKind } from '../../service/catalog/identifier.js';
import type { KeyUse } from './caller.js';
import type { Subject } from './subject.js';

// Version 0.1 made a key from the identifier as it was typed. These patterns are part of that key, so they never change.
const VAT_NAME = /^(?:N[°O]\.? ?)?(?:VAT|TVA|BTW|UID|NIP|UST|MWST|CVR|[CN]IF|(?:P\.? ?|PARTITA )?IVA)/i;
const VAT_PREFIX = /^[a-z]{2}[ .-]{0,3}[a-z]{0,2}[ .-]{0,3}\d/i;

/** A job runs from the top, so one that left any keys left those of its first rows. */
const SAMPLE_ROWS = 32;

/** What version 0.1 sent for a row. */
export function legacySubject(kind: IdentifierKind, identifier: string, country?: string): Subject {
  const needed = country !== undefined && dependsOnCountry(kind, identifier, country);
  return { identifier, country: needed ? country : undefined };
}

function dependsOnCountry(kind: IdentifierKind, identifier: string, country: string): boolean {
  if (kind === 'phone') return !/^\D*[+＋]/.test(identifier);
  if (kind !== 'vat') return false;
  return VAT_NAME.test(identifier) || !(country === 'FR' ? /^fr/i : VAT_PREFIX).test(identifier);
}

/**
 * Finds the rows that version 0.1 has paid for. Looking costs a free call, so it goes on past the first rows
 * only if that version began the job, or if one of them has such a key.
 */
export class LegacyKeys {
  /** The sample has shown that no further row needs a look. */
  noneLeft = false;
  private readonly sample: Promise<KeyUse>[] = [];
  private sampleHasAny: Promise<boolean> | undefined;

  constructor(
    private readonly lookUp: (keys: string[]) => Promise<KeyUse>,
    private readonly beganJob: boolean,
  ) {}

  /** Takes a row's possible keys. */
  async find(keys: string[]): Promise<KeyUse> {
    if (this.beganJob) return this.lookUp(keys);
    if (this.sample.length < SAMPLE_ROWS) {
      const use = this.lookUp(keys);
      this.sample.push(use);
      return use;
    }
    this.sampleHasAny ??= Promise.all(this.sample).then((uses) => uses.some(({ used }) => used));
    this.noneLeft = !(await this.sampleHasAny);
    return this.noneLeft ? {} : this.lookUp(keys);
  }
}
