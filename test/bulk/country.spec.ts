import { dependsOnCountry } from '../../src/cli/bulk/row-verifier.js';

test.each([
  ['phone', '+1 415 555 2671', 'US', false],
  ['phone', '(+44) 20 7946 0958', 'US', false],
  ['phone', '(415) 555-2671', 'US', true],
  ['phone', '0011 44 20 7946 0958', 'AU', true],
  ['vat', 'DE 136695976', 'NL', false],
  ['vat', 'ATU13585627', 'NL', false],
  ['vat', '136695976', 'DE', true],
  ['vat', 'VAT 136695976', 'DE', true],
  ['vat', 'USt-IdNr.: 136695976', 'DE', true],
  ['vat', 'NIF 12345678Z', 'ES', true],
  ['vat', 'AB123456789', 'FR', true],
  ['email', 'ann@example.com', 'US', false],
])('the %s %j with --country %s has the country in its key: %p', (kind, identifier, country, expected) => {
  expect(dependsOnCountry(kind, identifier, country)).toBe(expected);
});
