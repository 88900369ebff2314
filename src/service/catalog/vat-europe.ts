import {
  COMPLEMENT,
  countDown,
  isDayOfYear,
  luhn,
  passesMod1110,
  passesMod9710,
  REMAINDER,
  remainderPicks,
  sumDivides,
  twoDigitsAt,
  weightedSum,
} from './check-digits.js';
import type { VatRule } from './vat-rule.js';

const BRITISH: VatRule = {
  shape: /^(?:\d{9}|\d{12}|(?:GD|HA)(?:\d{3}|8888\d{5}))$/,
  letters: /^(?:GD|HA)\d+$/,
  // Government departments are numbered below 500, and health authorities from there up.
  parts: /^(?:\d|GD(?:8888)?[0-4]|HA(?:[5-9]\d\d$|8888[5-9]))/,
  check: checkBritish,
  // The Unique Taxpayer Reference.
  others: /^\d{10}$/,
};

/** By VAT prefix. */
export const EUROPEAN_RULES: Record<string, VatRule> = {
  AD: { shape: /^[A-Z]\d{6}[A-Z]$/, parts: /^(?:[CDEGOPU]|F[0-6]|[AL]7)/, others: /^[AFL]\d{6}[A-Z]$/ },
  AT: {
    shape: /^U\d{8}$/,
    letters: /^U\d+$/,
    check: (number) => (luhn(number.slice(1, 8)) + Number(number[8])) % 10 === 6,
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
    check: (number) => weightedSum(number.slice(1), [5, 4, 3, 2, 7, 6, 5, 4, 1]) % 11 === 0,
    // The VAT numbers of before 2014, and social security numbers.
    others: /^(?:\d{6}|756\d{10})$/,
  },
  CY: {
    shape: /^\d{8}[A-Z]$/,
    letters: /^\d+[A-Z]$/,
    parts: /^(?!12)/,
    check: checkCypriot,
    others: /^12\d{6}[A-Z]$/,
  },
  CZ: { shape: /^\d{8,10}$/, parts: { test: hasCzechParts }, check: checkCzech },
  // The personal tax number has 11 digits, and the tax office's file number 11 or 13.
  DE: { shape: /^\d{9}$/, parts: /^[1-9]/, check: passesMod1110, others: /^(?:\d{11}|\d{13})$/ },
  // Ten digits are a person's CPR number.
  DK: {
    shape: /^\d{8}$/,
    parts: /^[1-9]/,
    check: sumDivides(11, [2, 7, 6, 5, 4, 3, 2, 1]),
    others: /^\d{10}$/,
  },
  // The registry code of a company, and the code of a person.
  EE: {
    shape: /^\d{9}$/,
    check: sumDivides(10, [3, 7, 1, 3, 7, 1, 3, 7, 1]),
    others: /^(?:[1789]\d{7}|\d{11})$/,
  },
  EL: {
    shape: /^\d{9}$/,
    check: (number) => remainderPicks(number, [256, 128, 64, 32, 16, 8, 4, 2], REMAINDER),
  },
  ES: {
    shape: /^(?:[A-Z]\d{7}[A-Z\d]|\d{8}[A-Z])$/,
    letters: /^[A-Z]?\d+[A-Z]?$/,
    parts: /^[^IOT]/,
    check: checkSpanish,
  },
  FI: { shape: /^\d{8}$/, check: sumDivides(11, [7, 9, 10, 5, 8, 4, 2, 1]) },
  FR: {
    shape: /^[A-HJ-NP-Z\d]{2}\d{9}$/,
    check: checkFrench,
    // SIREN, the tax number of a person, and SIRET.
    others: /^(?:\d{9}|\d{13,14})$/,
  },
  GB: BRITISH,
  HR: { shape: /^\d{11}$/, check: passesMod1110 },
  // The tax number of a person has 10 digits. The domestic form of a company's adds 3 to its VAT number.
  HU: { shape: /^\d{8}$/, check: sumDivides(10, [9, 7, 3, 1, 9, 7, 3, 1]), others: /^(?:8\d{9}|\d{11})$/ },
  IE: { shape: /^\d[\dA-Z+*]\d{5}[A-Z]{1,2}$/, letters: /^\d[A-Z+*]?\d+[A-Z]{0,2}$/, check: checkIrish },
  IT: {
    shape: /^\d{11}$/,
    // Digits 8 to 10 name the tax office.
    parts: /^(?!0{7})\d{7}(?:(?!000)0\d\d|100|12[01]|888|999)/,
    check: (number) => luhn(number) === 0,
    // The codice fiscale of a person.
    others: /^[A-Z]{6}[\dL-V]{2}[A-Z][\dL-V]{2}[A-Z][\dL-V]{3}[A-Z]$/,
  },
  // The code of a person has 11 digits, and that of a company 9, with any digit in eighth place.
  LT: {
    shape: /^(?:\d{9}|\d{12})$/,
    parts: /1\d$/,
    check: passesTwoRounds,
    others: /^(?:\d{11}|\d{7}[^1]\d)$/,
  },
  LU: {
    shape: /^\d{8}$/,
    check: (number) => Number(number.slice(0, 6)) % 89 === twoDigitsAt(number, 6),
    // The national number of a company or a person.
    others: /^(?:\d{11}|\d{13})$/,
  },
  LV: { shape: /^\d{11}$/, parts: { test: hasLatvianParts }, check: checkLatvian },
  MT: { shape: /^\d{8}$/, parts: /^[1-9]/, check: sumDivides(37, [3, 4, 6, 7, 8, 9, 10, 1]) },
  NL: {
    shape: /^\d{9}B\d\d$/,
    letters: /^\d+B\d*$/,
    parts: /^(?!0{9}).{10}(?!00)/,
    // Sole traders have had numbers of the second kind since 2020.
    check: (number) => weightedSum(number, [...countDown(9), -1]) % 11 === 0 || passesMod9710(`NL${number}`),
    // The numbers of the trade register, of legal persons and of citizens.
    others: /^\d{8,9}$/,
  },
  NO: {
    shape: /^\d{9}(?:MVA)?$/,
    letters: /^\d+MVA$/,
    check: sumDivides(11, [3, 2, 7, 6, 5, 4, 3, 2, 1]),
    // The birth number of a person.
    others: /^\d{11}$/,
  },
  // REGON has 9 or 14 digits, and PESEL 11.
  PL: {
    shape: /^\d{10}$/,
    check: sumDivides(11, [6, 5, 7, 2, 3, 4, 5, 6, 7, -1]),
    others: /^(?:\d{9}|\d{11}|\d{14})$/,
  },
  PT: {
    shape: /^\d{9}$/,
    parts: /^[1-9]/,
    check: (number) => remainderPicks(number, countDown(9), COMPLEMENT),
  },
  RO: { shape: /^(?:\d{2,10}|\d{13})$/, parts: { test: hasRomanianParts }, check: checkRomanian },
  SE: {
    shape: /^\d{12}$/,
    parts: /01$/,
    check: (number) => luhn(number.slice(0, 10)) === 0,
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

/** Bulgaria and Lithuania weigh by 1 to 9 over and over, and start again from 3 if the remainder is 10. */
function passesTwoRounds(number: string, highestWeight = 9): boolean {
  const from = (first: number) =>
    Array.from({ length: number.length - 1 }, (_, place) => ((first - 1 + place) % highestWeight) + 1);
  return remainderPicks(number, from(weightedSum(number, from(1)) % 11 === 10 ? 3 : 1), REMAINDER);
}

function checkBritish(number: string): boolean {
  if (number.length === 5) return true;
  if (number.length === 11) return Number(number.slice(6, 9)) % 97 === twoDigitsAt(number, 9);
  const remainder = weightedSum(number, [...countDown(8), 10, 1]) % 97;
  // The newer series, which starts at 100, is shifted by 55.
  return remainder === 0 || (number[0] !== '0' && (remainder === 42 || remainder === 55));
}

/** Nine digits are a company's. Ten are a citizen's, a foreigner's or anyone else's, each with its own check. */
function checkBulgarian(number: string): boolean {
  if (number.length === 9) return passesTwoRounds(number, 10);
  const hasBirthday = isDayOfYear(twoDigitsAt(number, 2) % 20, twoDigitsAt(number, 4));
  return (
    (hasBirthday && remainderPicks(number, [2, 4, 8, 5, 10, 9, 7, 3, 6], REMAINDER)) ||
    remainderPicks(number, [21, 19, 17, 13, 11, 9, 7, 3, 1], '0123456789') ||
    weightedSum(number, [4, 3, 2, 7, 6, 5, 4, 3, 2, 1]) % 11 === 0
  );
}

function checkCypriot(number: string): boolean {
  const oddPlaceValues = [1, 0, 5, 7, 9, 13, 15, 17, 19, 21];
  let sum = 0;
  for (let place = 0; place < 8; place += 2) {
    sum += oddPlaceValues[Number(number[place])]! + Number(number[place + 1]);
  }
  return number.charCodeAt(8) - 65 === sum % 26;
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

function checkFrench(number: string): boolean {
  const siren = number.slice(2);
  // Monaco's numbers start with 000 and are no SIREN.
  if (!siren.startsWith('000') && luhn(siren) !== 0) return false;
  if (/^\d\d/.test(number)) return twoDigitsAt(number, 0) === (12 + 3 * Number(siren)) % 97;
  const valueAt = (place: number) => '0123456789ABCDEFGHJKLMNPQRSTUVWXYZ'.indexOf(number[place]!);
  const key = valueAt(1) + (valueAt(0) < 10 ? valueAt(0) * 24 - 10 : valueAt(0) * 34 - 100);
  return (Number(siren) + 1 + Math.floor(key / 11) - key) % 11 === 0;
}

function checkIrish(number: string): boolean {
  const letters = 'WABCDEFGHIJKLMNOPQRSTUV';
  // In the old form, the first digit belongs at the end, and the second character does not count.
  const isOld = !/^\d\d/.test(number);
  const digits = isOld ? `0${number.slice(2, 7)}${number[0]}` : number;
  const extra = letters.indexOf(number[8] ?? 'W');
  return (
    extra >= 0 && number[7] === letters[(weightedSum(digits, countDown(8)) + (isOld ? 0 : 9 * extra)) % 23]
  );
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
    : remainderPicks(number.padStart(10, '0'), [7, 5, 3, 2, 1, 7, 5, 3, 2], COMPLEMENT);
}

function checkSpanish(number: string): boolean {
  if (/^[\dKLMXYZ]/.test(number)) {
    const digits = number
      .slice(0, 8)
      .replace(/^[KLMX]/, '0')
      .replace('Y', '1')
      .replace('Z', '2');
    return number[8] === 'TRWAGMYFPDXBNJZSQVHLCKE'[Number(digits) % 23];
  }
  // A company's check digit may be written as a letter, with J for 0.
  const last = 'JABCDEFGHI'.indexOf(number[8]!);
  return luhn(number.slice(1, 8) + (last < 0 ? number[8]! : String(last))) === 0;
}
