import { createRequire } from 'node:module';
import phoneMetadata from 'libphonenumber-js/max/metadata';
import { PLACEHOLDER } from './rows.js';

const require = createRequire(import.meta.url);

const LANGUAGES = ['en', 'pt', 'es', 'fr', 'de', 'it', 'nl', 'pl'];

/** Codes and names in common use that neither ISO nor the Unicode locale data lists. */
const ALIASES = {
  GB: ['England', 'Scotland', 'Wales', 'Northern Ireland', 'Inglaterra'],
  GR: ['EL'],
  NL: ['Holland', 'Holanda'],
  US: ['Estados Unidos da América', 'Estados Unidos de América'],
  XI: ['XI'],
};

let codesByName: Map<string, string | undefined> | undefined;

/** The two-letter code for a country's name, or for its code of two or three letters. */
export function countryOf(text: string): string | undefined {
  return (codesByName ??= listCountries()).get(foldName(text));
}

/** The main country of a calling code such as `+55`. Countries that share a code share its numbering plan. */
export function countryOfCallingCode(text: string): string | undefined {
  const digits = /^'?(?:\+|00)? ?(\d{1,3})$/.exec(text.trim())?.[1];
  return digits === undefined ? undefined : phoneMetadata.country_calling_codes[digits]?.[0];
}

/** `NA` is Namibia, and `N/A` is no country. */
export function isBlankCountry(text: string): boolean {
  return text.trim() !== 'NA' && PLACEHOLDER.test(text.trim());
}

/** `México`, `MEXICO` and `mexico` are one name, as are `EE. UU.` and `EEUU`. */
export function foldName(text: string): string {
  return text
    .normalize('NFKD')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

function listCountries(): Map<string, string | undefined> {
  // Loaded here, so that a job with no countries does not hold their names.
  const isoCountries = require('i18n-iso-countries') as typeof import('i18n-iso-countries');
  const codes = new Map<string, string | undefined>();
  const alpha3 = Object.entries(isoCountries.getAlpha2Codes());
  for (const language of LANGUAGES) {
    const isoNames = isoCountries.getNames(language, { select: 'all' });
    const styles = (['long', 'short'] as const).map(
      (style) => new Intl.DisplayNames(language, { type: 'region', style }),
    );
    for (const [code] of alpha3) {
      for (const name of [...(isoNames[code] ?? []), ...styles.map((style) => style.of(code) ?? code)]) {
        const key = foldName(name);
        // A name that two countries share, such as Congo, stands for neither.
        codes.set(key, codes.has(key) && codes.get(key) !== code ? undefined : code);
      }
    }
  }
  for (const [code, long] of alpha3) codes.set(foldName(code), code).set(foldName(long), code);
  for (const [code, names] of Object.entries(ALIASES))
    for (const name of names) codes.set(foldName(name), code);
  return codes;
}
