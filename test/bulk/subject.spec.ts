import { getCountries, getExampleNumber } from 'libphonenumber-js/max';
import examples from 'libphonenumber-js/mobile/examples';
import { normalizedSubject } from '../../src/cli/bulk/subject.js';
import { tryNormalize } from '../../src/service/catalog/index.js';
import { isPlainE164, isValidE164, normalizePhone } from '../../src/service/catalog/phone.js';

test('a number that is taken as it stands is one that the service reads as itself, or refuses', () => {
  const prefixes = ['', ...'0 00 01 044 06 1 15 180020 8 80 9 90 015'.split(' ')];
  const numbers = getCountries().flatMap((country) => {
    const { countryCallingCode: code, nationalNumber } = getExampleNumber(country, examples)!;
    const endings = [
      nationalNumber,
      nationalNumber.slice(1),
      nationalNumber.slice(-7),
      nationalNumber.slice(-5),
    ];
    return prefixes.flatMap((prefix) => endings.map((ending) => `+${code}${prefix}${ending}`));
  });
  const plain = numbers.filter(isPlainE164);
  expect(plain.length).toBeGreaterThan(numbers.length / 2);
  expect(plain.filter((number) => (tryNormalize('phone', number) ?? number) !== number)).toEqual([]);
  const valid = plain.filter(isValidE164);
  expect(valid.length).toBeGreaterThan(200);
  expect(valid.map((number) => normalizePhone(number, undefined))).toEqual(valid);
});

test.each([
  ['+4402079460958', '+442079460958'],
  ['+5215512345678', '+525512345678'],
  ['+14155552671', '+14155552671'],
])('%s has the subject %s', (typed, identifier) => {
  expect(normalizedSubject('phone', typed)).toEqual({ identifier });
});
