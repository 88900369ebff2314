import { IdentifierError } from './identifier-error.js';
import { hasVatRules, vatProblem } from './vat-rules.js';

/** What invoices and forms call the number. */
export const VAT_NAME =
  /^(?:N[°O]\.? ?)?(?:VAT|TVA|BTW|UID|NIP|UST|MWST|CVR|[CN]IF|(?:P\.? ?|PARTITA )?IVA)/i;
/** The words that follow it, as in `VAT Reg. No.` and `USt-IdNr.` */
const MORE_WORDS =
  /(?:[ .-]*(?:ID(?:NR)?|NR|NUMBER|NUMMER|REG(?:ISTRATION)?|NO(?=[.:]| [A-Z]{2}))(?![A-Z]))*/;
const LABEL = new RegExp(`^\\p{L}[\\p{L} .-]{2,}:|${VAT_NAME.source}${MORE_WORDS.source}`, 'u');
/** A prefix and a French key are four letters, and no number that can be checked opens with more. */
const WORDS_FIRST = /^\p{L}{5}/u;
/** Old Irish numbers can have + or * in second place. */
const PUNCTUATION = /[^\p{L}\p{N}+*]/gu;
const TWO_LETTERS = /^[A-Z]{2}/;
const FRENCH_LENGTH = 11;

const PREFIX_ALIASES = new Map([
  ['GR', 'EL'],
  ['UK', 'GB'],
]);

/** Leading characters that people, old records and spreadsheets leave out. */
const SHORT_FORMS: Record<string, { pattern: RegExp; length: number; fill: string }> = {
  AT: { pattern: /^\d{8}$/, length: 9, fill: 'U' },
  BE: { pattern: /^\d{9}$/, length: 10, fill: '0' },
  CH: { pattern: /^\d{9}$/, length: 10, fill: 'E' },
  EL: { pattern: /^\d{8}$/, length: 9, fill: '0' },
  NL: { pattern: /^\d{7,8}B\d\d$/, length: 12, fill: '0' },
};

/** Gives the country prefix and the number, with nothing between. */
export function normalizeVat(typed: string, country: string | undefined): string {
  // After a label, `No` is a word. `NO` is Norway, unless the country is another.
  const word =
    country === undefined || country === 'NO'
      ? /(?<=[\p{L}.] )[Nn]o (?=\d)/u
      : /(?<=[\p{L}.] )no (?=\d)(?!.*MVA)/iu;
  const text = typed.replace(word, '').toUpperCase().replace(LABEL, '').replace(PUNCTUATION, '');
  if (!/\d/.test(text)) return text;
  if (WORDS_FIRST.test(text)) {
    throw new IdentifierError('identifier holds other text before the VAT number: send the number alone');
  }
  if (hasPrefix(text, country)) return join(text.slice(0, 2), text.slice(2));
  if (country === undefined) {
    throw new IdentifierError(
      'identifier is a VAT number without a country prefix: start it with one, such as DE, or send its country',
    );
  }
  // Only a spreadsheet drops an Italian number's zeros, and it does so only where there is no prefix.
  return join(country, country === 'IT' && /^\d{8,10}$/.test(text) ? text.padStart(11, '0') : text);
}

/** The key that opens a bare French number can be two letters, and so look like a prefix. */
function hasPrefix(text: string, country: string | undefined): boolean {
  if (!TWO_LETTERS.test(text)) return false;
  if (country !== 'FR' || text.length !== FRENCH_LENGTH || vatProblem('FR', text)) return true;
  const prefix = text.slice(0, 2);
  if (prefix === 'FR' || !hasVatRules(prefix) || vatProblem(prefix, text.slice(2))) return false;
  throw new IdentifierError(
    "identifier reads both as a French VAT number and as another country's: start it with FR, or leave out country",
  );
}

function join(country: string, number: string): string {
  const prefix = PREFIX_ALIASES.get(country) ?? country;
  const short = SHORT_FORMS[prefix];
  return prefix + (short?.pattern.test(number) ? number.padStart(short.length, short.fill) : number);
}
