function formatter(Format, options) {
  const format = new Format('en-US', options);
  return (value) => format.format(value);
}

const number = (options) => formatter(Intl.NumberFormat, options);
const SHORT = { notation: 'compact', maximumSignificantDigits: 3 };

let currency;
export const setCurrency = (code) => (currency = code);
const inCurrency = (options) => number({ style: 'currency', currency, ...options });

/** Takes the API's decimal strings, which `Intl` formats exactly. */
export const money = (amount) => inCurrency({ maximumFractionDigits: 6 })(amount);
export const shortMoney = (amount) => inCurrency(SHORT)(amount);

/** To the cent from one whole unit up, where the other places are noise. */
export const roundMoney = (amount) => (Math.abs(amount) < 1 ? money(amount) : inCurrency()(amount));

/** A format that gives each of `amounts` exactly and with as many places as the others, so that their points line up. */
export function alignedMoney(amounts) {
  const places = Math.max(2, ...amounts.map((amount) => amount.split('.')[1]?.length ?? 0));
  return inCurrency({ minimumFractionDigits: places, maximumFractionDigits: places });
}

export const count = number();
export const shortCount = number(SHORT);
export const percent = number({ style: 'percent', maximumFractionDigits: 1 });
export const counted = (total, noun) => `${count(total)} ${noun}${total === 1 ? '' : 's'}`;

export const shortDay = formatter(Intl.DateTimeFormat, { month: 'short', day: 'numeric', timeZone: 'UTC' });
export const instant = (iso) => iso.replace('T', ' ').replace('Z', ' UTC');
export const toTheSecond = (iso) => instant(iso.replace(/\.\d+/, ''));

export function age(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 5) return 'just now';
  if (seconds < 60) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}
