import { describe, expect, it } from '@jest/globals';
import { endedAs, routerFor, settledAs } from '../support/vendor-routing.js';

function table(id: string, valid: string[], invalid: [string, string][]): void {
  it.each(valid)('accepts %j', async (typed) => {
    expect(await routerFor({ id }).check(typed)).toMatchObject(settledAs('valid'));
  });
  it.each(invalid)('rejects %j: %s', async (typed, reason) => {
    expect(await routerFor({ id }).check(typed)).toMatchObject(settledAs('invalid', { reason }));
  });
}

describe('phone.format', () => {
  table(
    'phone.format',
    ['+44 (0)20 7946 0958', '+39 06 6988 3461', '+52 1 55 1234 5678', '+800 1234 5678'],
    [
      ['+49 123456', 'unassigned_range'],
      ['+55 11 6123-4567', 'unassigned_range'],
      ['+44 7700 900123', 'unassigned_range'],
      ['+1 415 555', 'too_short'],
      ['+1 415 555 26 x1', 'too_short'],
      ['+1 415 555 26719', 'too_long'],
      ['+999 123 456', 'invalid_country'],
      ['n/a', 'not_a_number'],
    ],
  );

  it('describes a valid number', async () => {
    expect(await routerFor({ id: 'phone.format' }).check('+14155552671')).toStrictEqual(
      settledAs('valid', {
        country: 'US',
        type: 'fixed_line_or_mobile',
        national: '(415) 555-2671',
        international: '+1 415 555 2671',
      }),
    );
  });
});

describe('email.format', () => {
  table(
    'email.format',
    [
      'ada.l+tag@example.com',
      "o'neil@example.co.uk",
      'zoë@bücher.example',
      'иван@пример.рф',
      'a\u200bda@example.com',
    ],
    [
      ['example.com', 'missing_at_sign'],
      ['"@x.com', 'forbidden_character'],
      ['ada@localhost', 'invalid_syntax'],
      ['ada..l@x.com', 'invalid_syntax'],
      ['ada@x,com', 'invalid_syntax'],
      ['ada@[999.0.2.1]', 'invalid_syntax'],
      ['"ada l"@x..com', 'forbidden_character'],
      ['ada@ex%61mple.com', 'invalid_syntax'],
      ['ada@0x7f.1', 'invalid_syntax'],
      [`${'a'.repeat(65)}@x.com`, 'invalid_syntax'],
    ],
  );

  it.each([
    ['"ada lovelace"@example.com', 'quoted_local_part'],
    ['"a@b\\"c"@example.com', 'quoted_local_part'],
    ['ada@[192.0.2.1]', 'address_literal'],
    ['ada@[IPv6:2001:db8::1]', 'address_literal'],
    ['😀@example.com', 'unusual_character'],
  ])('calls %s risky', async (typed, reason) => {
    expect(await routerFor({ id: 'email.format' }).check(typed)).toMatchObject(
      settledAs('risky', { reason }),
    );
  });
});

describe('iban.format', () => {
  table(
    'iban.format',
    ['IBAN: de89 3704 0044 0532 0130 00', 'GB82 WEST 1234 5698 7654 32', 'BE68.5390.0754.7034'],
    [
      ['DE89370400440532013001', 'invalid_checksum'],
      ['DE8937040044053201300', 'invalid_length'],
      ['ZZ89370400440532013000', 'invalid_country'],
      ['DE89370400440532013OOO', 'invalid_format'],
      ['n/a', 'invalid_format'],
      ['BE41539007547035', 'invalid_national_checksum'],
    ],
  );

  it.each([
    ['letters where the registry allows them', 'PK44ABCD00001234567890AB', settledAs('valid')],
    ['digits where the registry allows them', 'DO13123400000000001234567890', settledAs('valid')],
    [
      'only a national check digit wrong',
      'PT53000201231234567890100',
      settledAs('risky', { reason: 'invalid_national_checksum' }),
    ],
    [
      "letters where only the library's pattern forbids them",
      'CI93CI0080111301134291200589',
      endedAs('unknown', 'unsupported_kind'),
    ],
    [
      'a length that only the library forbids',
      'CI84A00801113011342912005',
      endedAs('unknown', 'unsupported_kind'),
    ],
    ['a country that it does not know', 'JP391234567890123456', endedAs('unknown', 'unsupported_country')],
  ])('does not reject an IBAN with %s', async (_, iban, expected) => {
    expect(await routerFor({ id: 'iban.format' }).check(iban)).toMatchObject(expected);
  });
});

describe('vat.format', () => {
  table(
    'vat.format',
    `ATU13585627 BE0403019261 BE403019261 BG175074752 HR33392005961 CY10259033P CZ25123891 CZ699004742
     CZ640903926 DE136695976 DK13585628 EE100931558 EL094259216 GR094259216 ESB58378431 ESX2482300W FI20774740
     FR40303265045 FRK7399859412 HU12892312 IE6433435F IE6433435OA IE8+49289F IT00743110157 LT119511515
     LT100001919017 LU15027442 LV40003521600 MT11679112 NL004495445B01 NL002455799B11 PL8567346215 PT501964843
     RO18547290 SE123456789701 SI50223054 SK2022749619 XI980780684 GB980780684 CHE-107.787.577
     CHE-107.787.577-MWST NO995525828MVA NO995525828 BR16.727.230/0001-97 BR390.533.447-05`.split(/\s+/),
    [
      ['DE136695977', 'invalid_checksum'],
      ['CZ699004743', 'invalid_checksum'],
      ['FRK7399859413', 'invalid_checksum'],
      ['CHE-107.787.578', 'invalid_checksum'],
      ['DE13669597', 'invalid_length'],
      ['DE036695976', 'invalid_format'],
      ['none', 'invalid_format'],
      ['unsure', 'invalid_format'],
    ],
  );

  it.each(['AU51824753556', 'EU372000041'])('has no verdict on %s, whose rules it lacks', async (vat) => {
    expect(await routerFor({ id: 'vat.format' }).check(vat)).toMatchObject(
      endedAs('unknown', 'unsupported_country'),
    );
  });
});
