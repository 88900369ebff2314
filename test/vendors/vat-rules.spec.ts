import { describe, expect, it } from '@jest/globals';
import { endedAs, routerFor, settledAs } from '../support/vendor-routing.js';

/** One made-up number for each rule, and the same with one digit changed. */
const RULES = [
  ['AT', 'a company', 'U51184873', 'U51184874'],
  ['BE', 'a number that starts with 0', '0613945563', '0613945564'],
  ['BE', 'a number that starts with 1', '1036318603', '1036318604'],
  ['BG', 'a company', '714614848', '714614849'],
  ['BG', 'a company whose first remainder is 10', '738628495', '738628496'],
  ['BG', 'a citizen', '4809036696', '4809036697'],
  ['BG', 'a foreigner', '1398039360', '1398039361'],
  ['BG', 'anyone else', '3192858630', '3192858632'],
  ['CH', 'with a suffix', 'E373168855TVA', 'E373168856TVA'],
  ['CY', 'a company', '10913379G', '10913370G'],
  ['CY', 'a number that starts with 6', '60563640E', '60563641E'],
  ['CZ', 'a company', '27733904', '27733905'],
  ['CZ', 'a VAT group', '699566094', '699566095'],
  ['CZ', 'a woman', '8459186494', '8459186495'],
  ['CZ', 'a month with 20 added', '0922040823', '0922040824'],
  ['CZ', 'a birth number whose remainder is 10', '7478241420', '7478241440'],
  ['DE', 'a company', '793454626', '793454627'],
  ['DK', 'a company', '26956412', '26956413'],
  ['EE', 'a company', '100038299', '100038290'],
  ['EL', 'a company', '813641549', '813641540'],
  ['ES', 'a citizen', '28020238M', '28020239M'],
  ['ES', 'a foreigner', 'Y1707945W', 'Y1707946W'],
  ['ES', 'a person without a card', 'M4618141V', 'M4618142V'],
  ['ES', 'a company', 'B50001528', 'B50001529'],
  ['ES', 'a public body', 'Q3523740C', 'Q3523741C'],
  ['ES', 'a company with a check letter', 'A4103758A', 'A4103759A'],
  ['FI', 'a company', '29776179', '29776170'],
  ['FR', 'a key of digits', '29129843462', '29129843463'],
  ['FR', 'a key of a digit and a letter', '4W000601233', '4W000601234'],
  ['FR', 'a key of letters', 'FW000558737', 'FW000558738'],
  ['FR', 'Monaco', '11000625682', '11000625683'],
  ['GB', 'the old series', '077906628', '077906629'],
  ['GB', 'the new series', '246384587', '246384588'],
  ['GB', 'a branch', '429403905935', '429403906935'],
  ['GB', 'a government department', 'GD888842638', 'GD888842639'],
  ['XI', 'a company', '585520874', '585520875'],
  ['HR', 'a company', '54980159618', '54980159619'],
  ['HU', 'a company', '15113232', '15113233'],
  ['IE', 'one letter', '4601911E', '4601912E'],
  ['IE', 'two letters', '4702336LH', '4702337LH'],
  ['IE', 'the old form', '0N89106R', '0N89107R'],
  ['IT', 'a province', '56846300236', '56846300237'],
  ['IT', 'a non-resident', '40372909990', '40372909991'],
  ['LT', 'a company', '290620519', '290620510'],
  ['LT', 'a first remainder of 10', '695568647910', '695568647911'],
  ['LU', 'a company', '54859487', '54859488'],
  ['LV', 'a company', '49791828843', '49791828844'],
  ['LV', 'a person with a birthday', '16024112670', '16024112671'],
  ['LV', 'a person without one', '32762484539', '32762484530'],
  ['MT', 'a company', '56441487', '56441488'],
  ['NL', 'a company', '779241691B01', '779241692B01'],
  ['NL', 'a sole trader', '201047054B37', '201047054B38'],
  ['NO', 'with its suffix', '994788914MVA', '994788915MVA'],
  ['PL', 'a company', '9189247026', '9189247027'],
  ['PT', 'a company', '584509650', '584509651'],
  ['PT', 'a check digit of 0', '278759750', '278759760'],
  ['RO', 'a short number', '4568', '4569'],
  ['RO', 'a company', '65636046', '65636047'],
  ['RO', 'a person', '1140813052274', '1140813052275'],
  ['SE', 'a company', '556504940901', '556504940001'],
  ['SI', 'a company', '66328748', '66328749'],
  ['SI', 'a check digit of 0', '70019100', '70019110'],
  ['SK', 'a company', '2025221022', '2025221023'],
  ['SK', 'a sole trader', '1036522751', '1036522752'],
  ['SK', 'a birth number', '7205036982', '7205036983'],
  ['AR', 'a person', '27779326319', '27779326310'],
  ['AR', 'a company', '30814451328', '30814451329'],
  ['BR', 'a CPF', '89781915684', '89781915685'],
  ['BR', 'a CNPJ', '30556584000147', '30556584000148'],
  ['BR', 'a CNPJ with letters', 'HO8Z70TB000146', 'HO8Z70TB000147'],
  ['CL', 'a company', '766851525', '766851526'],
  ['CL', 'a check digit of K', '13210302K', '13210303K'],
  ['CO', 'a company', '9181237281', '9181237282'],
  ['CO', 'a person', '15539186688', '15539186689'],
  ['PE', 'a company', '20703175059', '20703175050'],
  ['PE', 'a person', '10196410835', '10196410836'],
  ['UY', 'a company', '219015040015', '219015040016'],
];

const check = (typed, country) => routerFor({ id: 'vat.format' }).check(typed, 'key', country);

describe('vat.format', () => {
  it.each(RULES)('%s, %s: accepts %s and rejects %s', async (country, _, good, mistyped) => {
    expect(await check(country + good)).toMatchObject(settledAs('valid', { country }));
    expect(await check(good, country)).toMatchObject(settledAs('valid', { country }));
    expect(await check(country + mistyped)).toMatchObject(
      settledAs('invalid', { reason: 'invalid_checksum' }),
    );
  });

  it.each([
    'BG831395927',
    'SK1020709030',
    'ADL712345K',
    'GBGD123',
    'GBHA765',
    'CZ470615123',
    'MXXAXX010101000',
    'MXÑ&A000229AB1',
    'MXLOPA800101',
  ])('accepts %s', async (vat) => {
    expect(await check(vat)).toMatchObject(settledAs('valid'));
  });

  it.each([
    ['ADB712345K', 'a letter that names no kind of holder'],
    ['AR99123456789', 'no kind of holder'],
    ['BE2123456791', 'a first digit over 1'],
    ['BR00000000000', 'only zeros'],
    ['CZ8013451234', 'a thirteenth month'],
    ['CZ550615123', 'nine digits after 1953'],
    ['GBGD765', "a health authority's number"],
    ['IT12345675551', 'no such tax office'],
    ['LV31020012345', '31 February'],
    ['MXLOPA800230AB1', '30 February'],
    ['NL123456782B00', 'a branch of 00'],
    ['RO1801301123456', 'a thirteenth month'],
    ['UY991234560011', 'no such office'],
  ])('rejects %s, which has %s', async (vat) => {
    expect(await check(vat)).toMatchObject(settledAs('invalid', { reason: 'invalid_format' }));
  });

  it.each([
    ['FR', 'a SIREN', '123 456 782'],
    ['FR', 'a SIRET', '123 456 782 00010'],
    ['IT', 'a codice fiscale', 'BNCLRA80A41H501X'],
    ['SE', 'an organisation number', '556123-4567'],
    ['HU', 'the domestic form', '12345676-2-41'],
    ['DE', 'a personal tax number', '12 345 678 901'],
    ['BR', 'the root of a CNPJ', '11.222.333'],
    ['CO', 'a NIT without its check digit', '900.123.457'],
    ['CL', 'a RUT without its check digit', '76.123.456'],
    ['AR', 'an identity card', 'DNI 26.123.456'],
    ['BR', 'an identity card', '12.345.678-9'],
    ['BR', 'a placeholder', '111.111.111-11'],
    ['MX', 'a CURP', 'LOPA800101MDFPRN09'],
  ])('has no verdict in %s on %s', async (country, _, typed) => {
    expect(await check(typed, country)).toMatchObject(endedAs('unknown', 'unsupported_kind'));
  });

  it.each([
    ['ABCPD1234E', 'IN'],
    ['DEXPS1234K', 'IN'],
    ['ABN 12 345 678 901', 'AU'],
  ])('has no verdict on %s in %s, whatever its first letters', async (typed, country) => {
    expect(await check(typed, country)).toMatchObject(endedAs('unknown', 'unsupported_country', { country }));
  });
});
