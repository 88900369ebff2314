import { createRequire } from 'node:module';
import type * as Stdnum from 'stdnum';

type Validator = (typeof Stdnum.euVat)[string][number];

/** Czech numbers of VAT groups and of people with no birth number, whose check digit stdnum gets wrong. */
const CZECH_SPECIAL = /^6\d{8}$/;

const PROBLEMS: Record<string, string> = {
  InvalidLength: 'invalid_length',
  InvalidChecksum: 'invalid_checksum',
};

let rules: ReadonlyMap<string, readonly (Validator | undefined)[]> | undefined;

/** stdnum takes over 100 ms to load, so only a catalogue with VAT checks pays for it. */
export function loadVatRules(): NonNullable<typeof rules> {
  if (rules) return rules;
  const { euVat, stdnum } = createRequire(import.meta.url)('stdnum') as typeof Stdnum;
  rules = new Map(
    Object.entries({
      ...euVat,
      EL: [stdnum.GR?.vat],
      GB: [stdnum.GB?.vat],
      XI: [stdnum.GB?.vat],
      CH: [stdnum.CH?.vat, stdnum.CH?.uid],
      NO: [stdnum.NO?.mva, stdnum.NO?.orgnr],
      BR: [stdnum.BR?.cnpj, stdnum.BR?.cpf],
    }),
  );
  return rules;
}

export function hasVatRules(prefix: string): boolean {
  return loadVatRules().has(prefix);
}

/** Why a number, given without its prefix, is not well formed; undefined if it is. */
export function vatProblem(prefix: string, number: string): string | undefined {
  if (prefix === 'CZ' && CZECH_SPECIAL.test(number)) return czechSpecialProblem(number);
  // The Swiss prefix is part of the number: CHE.
  const subject = prefix === 'CH' ? prefix + number : number;
  const results = (loadVatRules().get(prefix) ?? []).flatMap((rule) => rule?.validate(subject) ?? []);
  // stdnum forgives a second prefix and pads short numbers, which no tax office does.
  if (results.some((result) => result.isValid && result.compact === subject)) return undefined;
  const errors = results.map((result) => result.error?.name ?? '');
  return PROBLEMS[errors.find((name) => name !== 'InvalidLength') ?? 'InvalidLength'] ?? 'invalid_format';
}

function czechSpecialProblem(number: string): string | undefined {
  let sum = 0;
  for (let place = 1; place <= 7; place++) sum += (9 - place) * Number(number[place]);
  return (8 + (sum % 11)) % 10 === Number(number[8]) ? undefined : 'invalid_checksum';
}
