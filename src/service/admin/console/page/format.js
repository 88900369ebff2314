function formatter(Format, options) {
  const format = new Format('en-US', options);
  return (value) => format.format(value);
}

const number = (options) => formatter(Intl.NumberFormat, options);
const DOLLARS = { style: 'currency', currency: 'USD' };
const SHORT = { notation: 'compact', maximumSignificantDigits: 3 };

/** Takes the API's decimal strings, which `Intl` formats exactly. */
export const money = number({ ...DOLLARS, maximumFractionDigits: 6 });
export const shortMoney = number({ ...DOLLARS, ...SHORT });
const cents = number(DOLLARS);

/** To the cent from a dollar up, where the other places are noise. */
export const roundMoney = (amount) => (Math.abs(amount) < 1 ? money(amount) : cents(amount));

export const count = number();
export const shortCount = number(SHORT);
export const percent = number({ style: 'percent', maximumFractionDigits: 1 });
export const counted = (total, noun) => `${count(total)} ${noun}${total === 1 ? '' : 's'}`;

export const shortDay = formatter(Intl.DateTimeFormat, { month: 'short', day: 'numeric', timeZone: 'UTC' });
export const instant = (iso) => iso.replace('T', ' ').replace('Z', ' UTC');
