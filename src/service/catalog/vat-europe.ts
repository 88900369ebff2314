import {
  countDown,
  isDayOfYear,
  REMAINDER,
  remainderPicks,
  stdnum,
  twoDigitsAt,
  weightedSum,
} from './check-digits.js';
import type { VatRule } from './vat-rules.js';

const BRITISH: VatRule = {
  shape: /^(?:\d{9}|\d{12}|(?:GD|HA)(?:\d{3}|8888\d{5}))$/,
  letters: /^(?:GD|HA)\d+$/,
  // Government departments are numbered below 500, and health authorities from there up.
  parts: /^(?:\d|GD(?:8888)?[0-4]|HA(?:[5-9]\d\d$|8888[5-9]))/,
  check: stdnum('GB', 'vat'),
  // The Unique Taxpayer Reference.
  others: /^\d{10}$/,
};

/** By VAT prefix. A check is written out only where stdnum rejects real numbers, or accepts wrong ones. */
export const EUROPEAN_RULES: Record<string, VatRule> = {
  AD: { shape: /^[A-Z]\d{6}[A-Z]$/, parts: /^(?:[CDEGOPU]|F[0-6]|[AL]7)/, others: /^[AFL]\d{6}[A-Z]$/ },
  AT: {
    shape: /^U\d{8}$/,
    letters: /^U\d+$/,
    check: stdnum('AT', 'uid'),
    // The domestic tax number.
    others: /^\d{9}$/,
  },
  BE: {
    shape: /^\d{10}$/,
    parts: /^(?!0+$)[01]/,
    check: (number) => (Number(number.slice(0, 8)) + twoDigitsAt(number, 8)) % 97 === 0,
    // The national register number of a person.
    others: /^\d{11}$/,
  },
  // Thirteen digits name a company's branch.
  BG: { shape: /^\d{9,10}$/, check: checkBulgarian, others: /^\d{13}$/ },
  CH: {
    shape: /^E\d{9}(?:MWST|TVA|IVA|TPV)?$/,
    letters: /^E\d+(?:MWST|TVA|IVA|TPV)?$/,
    check: (number) => stdnum('CH', 'uid')(`CH${number.slice(0, 10)}`),
    // The VAT numbers of before 2014, and social security numbers.
    others: /^(?:\d{6}|756\d{10})$/,
  },
  CY: {
    shape: /^\d{8}[A-Z]$/,
    letters: /^\d+[A-Z]$/,
    parts: /^(?!12)/,
    check: stdnum('CY', 'vat'),
    others: /^12\d{6}[A-Z]$/,
  },
  CZ: { shape: /^\d{8,10}$/, parts: { test: hasCzechParts }, check: checkCzech },
  // The personal tax number has 11 digits, and the tax office's file number 11 or 13.
  DE: { shape: /^\d{9}$/, parts: /^[1-9]/, check: stdnum('DE', 'vat'), others: /^(?:\d{11}|\d{13})$/ },
  // Ten digits are a person's CPR number.
  DK: { shape: /^\d{8}$/, parts: /^[1-9]/, check: stdnum('DK', 'cvr'), others: /^\d{10}$/ },
  // The registry code of a company, and the code of a person.
  EE: { shape: /^\d{9}$/, check: stdnum('EE', 'kmkr'), others: /^(?:[1789]\d{7}|\d{11})$/ },
  EL: { shape: /^\d{9}$/, check: stdnum('GR', 'vat') },
  ES: {
    shape: /^(?:[A-Z]\d{7}[A-Z\d]|\d{8}[A-Z])$/,
    letters: /^[A-Z]?\d+[A-Z]?$/,
    parts: /^[^IOT]/,
    check: stdnum('ES', 'nif'),
  },
  FI: { shape: /^\d{8}$/, check: stdnum('FI', 'alv') },
  FR: {
    shape: /^[A-HJ-NP-Z\d]{2}\d{9}$/,
    check: (number) => stdnum('FR', 'tva')(`FR${number}`),
    // SIREN, the tax number of a person, and SIRET.
    others: /^(?:\d{9}|\d{13,14})$/,
  },
  GB: BRITISH,
  HR: { shape: /^\d{11}$/, check: stdnum('HR', 'oib') },
  // The tax number of a person has 10 digits. The domestic form of a company's adds 3 to its VAT number.
  HU: { shape: /^\d{8}$/, check: stdnum('HU', 'anum'), others: /^(?:8\d{9}|\d{11})$/ },
  IE: {
    shape: /^\d[\dA-Z+*]\d{5}[A-Z]{1,2}$/,
    letters: /^\d[A-Z+*]?\d+[A-Z]{0,2}$/,
    check: stdnum('IE', 'vat'),
  },
  IT: {
    shape: /^\d{11}$/,
    // Digits 8 to 10 name the tax office.
    parts: /^(?!0{7})\d{7}(?:(?!000)0\d\d|100|12[01]|888|999)/,
    check: stdnum('IT', 'iva'),
    // The codice fiscale of a person.
    others: /^[A-Z]{6}[\dL-V]{2}[A-Z][\dL-V]{2}[A-Z][\dL-V]{3}[A-Z]$/,
  },
  // The code of a person has 11 digits, and that of a company 9, with any digit in eighth place.
  LT: {
    shape: /^(?:\d{9}|\d{12})$/,
    parts: /1\d$/,
    check: stdnum('LT', 'pvm'),
    others: /^(?:\d{11}|\d{7}[^1]\d)$/,
  },
  LU: {
    shape: /^\d{8}$/,
    check: stdnum('LU', 'tva'),
    // The national number of a company or a person.
    others: /^(?:\d{11}|\d{13})$/,
  },
  LV: { shape: /^\d{11}$/, parts: { test: hasLatvianParts }, check: checkLatvian },
  MT: { shape: /^\d{8}$/, parts: /^[1-9]/, check: stdnum('MT', 'vat') },
  NL: {
    shape: /^\d{9}B\d\d$/,
    letters: /^\d+B\d*$/,
    parts: /^(?!0{9}).{10}(?!00)/,
    check: stdnum('NL', 'btw'),
    // The numbers of the trade register, of legal persons and of citizens.
    others: /^\d{8,9}$/,
  },
  NO: {
    shape: /^\d{9}(?:MVA)?$/,
    letters: /^\d+MVA$/,
    check: (number) => stdnum('NO', 'orgnr')(number.slice(0, 9)),
    // The birth number of a person.
    others: /^\d{11}$/,
  },
  // REGON has 9 or 14 digits, and PESEL 11.
  PL: { shape: /^\d{10}$/, check: stdnum('PL', 'nip'), others: /^(?:\d{9}|\d{11}|\d{14})$/ },
  PT: { shape: /^\d{9}$/, parts: /^[1-9]/, check: stdnum('PT', 'nif') },
  RO: { shape: /^(?:\d{2,10}|\d{13})$/, parts: { test: hasRomanianParts }, check: checkRomanian },
  SE: {
    shape: /^\d{12}$/,
    parts: /01$/,
    check: stdnum('SE', 'vat'),
    // The number of an organisation or a person without the 01, or with another ending.
    others: /^\d{10}(?:(?!01)\d\d)?$/,
  },
  // The remainder 0 has no check digit, so such numbers are not issued.
  SI: {
    shape: /^\d{8}$/,
    parts: /^[1-9]/,
    check: (number) => remainderPicks(number, countDown(8), '-0987654321'),
  },
  // Eight digits are a company's registration number.
  SK: { shape: /^\d{10}$/, check: checkSlovak, others: /^\d{8}$/ },
  XI: BRITISH,
};

/** Nine digits are a company's. Ten are a citizen's, a foreigner's or anyone else's, each with its own check. */
function checkBulgarian(number: string): boolean {
  if (number.length === 9) {
    const first = [1, 2, 3, 4, 5, 6, 7, 8];
    const second = first.map((weight) => weight + 2);
    return remainderPicks(number, weightedSum(number, first) % 11 === 10 ? second : first, REMAINDER);
  }
  const hasBirthday = isDayOfYear(twoDigitsAt(number, 2) % 20, twoDigitsAt(number, 4));
  return (
    (hasBirthday && remainderPicks(number, [2, 4, 8, 5, 10, 9, 7, 3, 6], REMAINDER)) ||
    remainderPicks(number, [21, 19, 17, 13, 11, 9, 7, 3, 1], '0123456789') ||
    weightedSum(number, [4, 3, 2, 7, 6, 5, 4, 3, 2, 1]) % 11 === 0
  );
}

/** A Czech or Slovak birth number adds 50 to a woman's month, and 20 when a day's numbers have run out. */
function hasBirthNumberDate(number: string): boolean {
  return isDayOfYear((twoDigitsAt(number, 2) % 50) % 20, twoDigitsAt(number, 4));
}

function passesBirthNumberCheck(number: string): boolean {
  return REMAINDER[Number(number.slice(0, 9)) % 11] === number[9];
}

function hasCzechParts(number: string): boolean {
  if (number.length === 8) return number[0] !== '9';
  if (number.length === 10) return hasBirthNumberDate(number);
  // Birth numbers had nine digits until 1953.
  return number[0] === '6' || (!/^(?:5[4-9]|7)/.test(number) && hasBirthNumberDate(number));
}

function checkCzech(number: string): boolean {
  if (number.length === 8) return remainderPicks(number, countDown(8), '10987654321');
  if (number.length === 10) return passesBirthNumberCheck(number);
  // A 6 opens the numbers of VAT groups and of people with no birth number. Old birth numbers have no check.
  return number[0] !== '6' || remainderPicks(number.slice(1), countDown(8), '89012345678');
}

function checkSlovak(number: string): boolean {
  if (hasBirthNumberDate(number) && passesBirthNumberCheck(number)) return true;
  return /^[1-9]\d[2-47-9]/.test(number) && Number(number) % 11 === 0;
}

/** Companies start with 4 or more. People have their birthday, or 32 since 2017. */
function hasLatvianParts(number: string): boolean {
  return /^(?:[4-9]|32)/.test(number) || isDayOfYear(twoDigitsAt(number, 2), twoDigitsAt(number, 0));
}

function checkLatvian(number: string): boolean {
  if (/^[4-9]/.test(number)) return weightedSum(number, [9, 1, 4, 8, 3, 10, 2, 5, 7, 6, 1]) % 11 === 3;
  return remainderPicks(number, [10, 5, 8, 4, 2, 1, 6, 3, 7, 9], '12345678900');
}

/** Thirteen digits are a person's, and hold a birthday. */
function hasRomanianParts(number: string): boolean {
  if (number[0] === '0') return false;
  return number.length < 13 || isDayOfYear(twoDigitsAt(number, 3), twoDigitsAt(number, 5));
}

function checkRomanian(number: string): boolean {
  return number.length === 13
    ? remainderPicks(number, [2, 7, 9, 1, 4, 6, 3, 5, 8, 2, 7, 9], '01234567891')
    : stdnum('RO', 'cui')(number);
}
