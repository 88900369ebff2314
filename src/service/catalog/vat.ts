import { IdentifierError } from './identifier-error.js';
import { runsOf, splitAtDivider } from './runs.js';
import { asPrefix, isValid, readBare, readPrefixed, type Reading } from './vat-prefix.js';
import { hasVatRules, hasVatShape, resemblesVat, vatProblem } from './vat-rules.js';

/** Old Irish numbers can hold + or *, and Mexican ones &. */
const WORD = /[\p{L}\p{N}+*&]+/gu;
/** The dots inside `R.F.C.`, whose last letter must not be taken for the number's first. */
const ABBREVIATION_DOT = /(?<=(?<![\p{L}\d])\p{L})\.(?=\p{L}(?![\p{L}\d]))/gu;
/** The codes of Norway, Nauru and Indonesia, which more often just mean "number". */
const NUMBER_WORD = /(?<![\p{L}\d])(no|nr|id)(?![\p{L}\d])(\.?)/giu;
/** Punctuation that more often stands between a number and something else than inside one. */
const DIVIDER = /[/;|\n]|[,.)] | - | \p{L}$/u;
/** No number has more characters before its first digit, prefix included. */
const MAX_LEADING_LETTERS = 14;
const MIN_LABEL_LETTERS = 3;
/** The countries that write a check digit after a dash, with or without spaces. */
const DASH_BEFORE_CHECK_DIGIT = ['CL', 'CO'];

const NO_COUNTRY =
  'identifier is a VAT number without a country prefix: start it with one, such as DE, or send its country';
const OTHER_TEXT =
  "identifier holds other text, a second number, or letters where its country's numbers have none: send one number alone";
const TWO_COUNTRIES =
  "identifier reads both as a number of the given country and as another country's: start it with its prefix and leave out country";
const LOST_ZEROS =
  'identifier may have lost its leading zeros, as happens in a spreadsheet: format the column as text and enter it again';
const LOST_INNER_ZERO =
  'identifier may be a CUIT that lacks the zero after its first two digits: write all 11';
const PADDED =
  'identifier is wrong as it stands, but right without its leading zeros: remove them, or correct it';

/** The text, split at its punctuation. */
interface Words {
  words: string[];
  /** The index of the first word that holds a digit. The number starts there, or in the words just before. */
  firstNumeric: number;
  /** The prefix of the caller's country. */
  home: string | undefined;
  typed: string;
}

/** Gives the country prefix and the number, with nothing between. Words before the number are read past. */
export function normalizeVat(typed: string, country: string | undefined): string {
  const home = country && asPrefix(country);
  const words = dropNumberWords(typed.replace(ABBREVIATION_DOT, ''), home).match(WORD) ?? [];
  const text = { words, firstNumeric: words.findIndex((word) => /\d/.test(word)), home, typed };
  if (text.firstNumeric < 0) return join(typed.match(WORD) ?? []);

  const reading = readKnownCountry(text) ?? readPastGluedLabel(text) ?? readUnknownCountry(text);
  if (!reading)
    throw new IdentifierError(home || hasVatRules(join(words).slice(0, 2)) ? OTHER_TEXT : NO_COUNTRY);
  return reading.prefix + reading.number;
}

function dropNumberWords(typed: string, home: string | undefined): string {
  if (/MVA\W?$/i.test(typed)) return typed;
  return typed.replace(NUMBER_WORD, (match, word: string, dot: string, place: number) => {
    const isCapitalized = /^[A-Z][a-z]$/.test(word);
    if (dot || (isCapitalized && (home || place > 0))) return ' ';
    // In `VAT NO 995525828`, only the caller's country can say that Norway is not meant.
    return place === 0 || (!home && word.toUpperCase() === 'NO') ? match : ' ';
  });
}

function join(words: readonly string[]): string {
  return words.join('').toUpperCase();
}

/** Drops one leading word after another, until the rest looks like a number of a country whose rules we have. */
function readKnownCountry(text: Words): Reading | undefined {
  const { words, firstNumeric, home, typed } = text;
  for (let start = Math.max(0, firstNumeric - MAX_LEADING_LETTERS); start <= firstNumeric; start++) {
    const rest = join(words.slice(start));
    const prefixed = readPrefixed(rest);
    const bare = mayStartBare(text, start) ? readBare(rest, home) : undefined;
    const reading = choose(prefixed, bare, start === firstNumeric);
    if (!reading) continue;
    const problem = vatProblem(reading.prefix, reading.number);
    if (problem) assertAlone(reading, text, start);
    else assertNoStrayDigits(reading, typed);
    if (problem?.startsWith('invalid')) assertCertainlyWrong(reading, text, start);
    return reading;
  }
  return undefined;
}

function mayStartBare({ words, firstNumeric, home, typed }: Words, start: number): boolean {
  if (asPrefix(words[start - 1]?.toUpperCase() ?? '')) return false;
  if (start === firstNumeric || !/[\s:]\W?$/.test(typed.slice(0, typed.search(/\d/)))) return true;
  // `CPF 111.444.777-35` has the 14 characters of a CNPJ, but digits that stand apart are a number alone.
  const digits = readBare(join(words.slice(firstNumeric)), home);
  return !digits || !hasShape(digits) || asPrefix(join(words.slice(start, firstNumeric))) !== undefined;
}

function hasShape({ prefix, number }: Reading): boolean {
  return hasVatShape(prefix, number);
}

/** French, Mexican and Brazilian numbers can open with two letters that only look like a prefix. */
function choose(
  prefixed: Reading | undefined,
  bare: Reading | undefined,
  isLast: boolean,
): Reading | undefined {
  const valid = [prefixed, bare].filter((reading) => reading && isValid(reading));
  if (valid.length > 1) throw new IdentifierError(TWO_COUNTRIES);
  if (valid.length > 0) return valid[0];
  if (prefixed && resemblesVat(prefixed.prefix, prefixed.number)) {
    if (!hasVatRules(prefixed.prefix)) return undefined;
    if (!bare || !hasShape(bare) || hasShape(prefixed) || prefixed.prefix === bare.prefix) return prefixed;
  }
  if (!bare || !hasVatRules(bare.prefix)) return undefined;
  return hasShape(bare) || (isLast && resemblesVat(bare.prefix, bare.number)) ? bare : undefined;
}

function refuseIf(isInDoubt: boolean, message = OTHER_TEXT): void {
  if (isInDoubt) throw new IdentifierError(message);
}

/** Refuses a number that fails only because other digits stand beside it. */
function assertAlone(reading: Reading, { words, typed }: Words, start: number): void {
  const { prefix, number } = reading;
  const fromDigits = typed.slice(typed.search(/\d/));
  const hasDivider = DIVIDER.test(prefix === 'BR' ? fromDigits.replace('/', '') : fromDigits);
  const hasWrongLength = vatProblem(prefix, number) === 'invalid_length';
  refuseIf(hasDivider && hasWrongLength);
  if (!hasDivider && !hasWrongLength) return;
  for (const run of runsOf(words.slice(start).map((word) => word.toUpperCase()))) {
    const prefixed = readPrefixed(run);
    refuseIf(!vatProblem(prefix, run) || (prefixed !== undefined && isValid(prefixed)));
  }
}

/** Where numbers vary in length, a good one and the digits after it can make another good one. */
function assertNoStrayDigits({ prefix, number }: Reading, typed: string): void {
  const tail = splitAtDivider(typed)?.tail;
  if (tail === undefined || (tail.length === 1 && DASH_BEFORE_CHECK_DIGIT.includes(prefix))) return;
  refuseIf(!vatProblem(prefix, number.slice(0, -tail.length)));
}

/**
 * Refuses an invalid number that another way of reading would make valid, since the verdict `invalid` would be charged
 * for.
 */
function assertCertainlyWrong(reading: Reading, { words, home, typed }: Words, start: number): void {
  const { prefix, number, bare } = reading;
  // A CNPJ may have letters, so a mask or a label such as `IE` can give other digits its shape.
  refuseIf(prefix === 'BR' && /^\D/.test(number) && /XXX|^\D*[\s:]\d/i.test(typed));
  // Banks and ledgers pad numbers to one width, such as a CPF to a CNPJ's.
  const zeros = /^0*/.exec(number)![0].length;
  for (let cut = 1; cut <= zeros; cut++) refuseIf(!vatProblem(prefix, number.slice(cut)), PADDED);
  // A CUIT holds the number of an identity card, with a zero before a short one.
  refuseIf(prefix === 'AR' && !vatProblem(prefix, number.replace(/^\d\d/, '$&0')), LOST_INNER_ZERO);
  // The letters before the digits may be a word, as in `NIF de 501964843`.
  refuseIf(home !== undefined && !vatProblem(home, join(words).replace(/^\D+/, '')));
  const mayBeWord = start > 0 ? /^(?:.[a-z]|NO)$/ : /^No$/;
  refuseIf(prefix !== home && mayBeWord.test(words[start]!));
  if (!bare) return;
  // A label may name another kind of number.
  refuseIf(start > 0 && !hasShape(reading));
  // A CNPJ that lost three zeros has the length of a CPF.
  const mayBeShort = !hasShape(reading) || prefix === 'BR';
  refuseIf(mayBeShort && ['0', '00', '000'].some((lost) => !vatProblem(prefix, lost + number)), LOST_ZEROS);
}

/** As in `VATDE136695976`. With no punctuation to go by, only a valid number shows where the label ends. */
function readPastGluedLabel({ words, firstNumeric, home }: Words): Reading | undefined {
  const rest = join(words.slice(firstNumeric));
  const firstDigit = rest.search(/\d/);
  for (let cut = Math.max(MIN_LABEL_LETTERS, firstDigit - MAX_LEADING_LETTERS); cut <= firstDigit; cut++) {
    const readings = [readPrefixed(rest.slice(cut)), readBare(rest.slice(cut), home)];
    const valid = readings.find((reading) => reading && isValid(reading));
    if (valid) return valid;
  }
  return undefined;
}

/** With no rules to go by, the number starts at a prefix or a single letter before its first digit. */
function readUnknownCountry({ words, firstNumeric, home }: Words): Reading | undefined {
  let start = firstNumeric;
  if (words[start - 1]?.length === 1) start--;
  if (asPrefix(words[start - 1]?.toUpperCase() ?? '')) start--;
  const rest = join(words.slice(start));
  const prefixed = readPrefixed(rest);
  if (prefixed && !hasVatRules(prefixed.prefix)) {
    // In `Acme SA 501964843`, the code is the end of a name.
    if (home && start > 0 && !vatProblem(home, prefixed.number)) return undefined;
    const standsApart = words[start]!.length === 2 || /^\d+$/.test(prefixed.number);
    if (!home || prefixed.prefix === home || standsApart) return prefixed;
  }
  return home && !hasVatRules(home) ? readBare(rest, home) : undefined;
}
