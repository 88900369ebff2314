import { hasVatShape, isRecord, Optional, Text, vatProblem } from '../catalog/index.js';
import { basePath, httpRemote, unusable } from './http-remote.js';
import { accountRefused, asCode, asText, failed, settled, uncovered, unknown } from './outcome.js';
import type { Answer, Details } from './outcome.js';
import { HttpRoute, type Adapter } from './vendor.js';

const MEMBERS = 'AT|BE|BG|CY|CZ|DE|DK|EE|EL|ES|FI|FR|HR|HU|IE|IT|LT|LU|LV|MT|NL|PL|PT|RO|SE|SI|SK|XI';
const MEMBER = new RegExp(`^(?:${MEMBERS})`);
const NUMBER = new RegExp(`^(?:${MEMBERS})[0-9A-Z+*]{2,12}$`);

export class Vies extends HttpRoute {
  override timeout_ms = 30_000;
  /** The limit applies to each country. Member states refuse more than a few calls at once, from all users together. */
  override concurrency = 4;
  override queue = 200;
  override breaker_cooldown_ms = 30_000;
  override url = 'https://ec.europa.eu/taxation_customs/vies/rest-api';

  /** Our own VAT number. With it, VIES gives a consultation number, which serves as tax evidence. */
  @Optional()
  @Text('an EU VAT number with its prefix and no spaces, such as DE136695976', NUMBER)
  requester?: string;

  open(): Adapter {
    const path = `${basePath(this.url)}/check-vat-number`;
    const remote = httpRemote(this, {
      request: (vat) => ({
        method: 'POST',
        path,
        headers: { 'content-type': 'application/json' },
        // With its prefix left in, a good number comes back as not valid.
        body: JSON.stringify({
          countryCode: countryOf(vat),
          vatNumber: vat.slice(2),
          requesterMemberStateCode: this.requester?.slice(0, 2),
          requesterNumber: this.requester?.slice(2),
        }),
      }),
      read,
    });
    return { precheck, remote: { ...remote, bulkheadOf: countryOf } };
  }
}

function countryOf(vat: string): string {
  return vat.slice(0, 2);
}

/** Check digits are left to VIES: it knows numbers that the published rules reject. */
function precheck(vat: string): Answer | undefined {
  if (!/\d/.test(vat)) return settled('invalid', { reason: 'invalid_format' });
  const country = countryOf(vat);
  const number = vat.slice(2);
  if (!MEMBER.test(vat)) return uncovered('unsupported_country', country);
  const hasShape = hasVatShape(country, number);
  const isOtherKind = !hasShape && vatProblem(country, number) === 'unsupported_kind';
  if (NUMBER.test(vat) && !isOtherKind) return undefined;
  // VIES would deny a French SIREN, and cannot be sent the 13 digits of a person in Romania.
  if (isOtherKind || hasShape) return uncovered('unsupported_kind', country);
  return settled('invalid', { reason: 'invalid_format' });
}

function read(status: number, body: Details): Answer {
  const [wrapper]: unknown[] = Array.isArray(body.errorWrappers) ? body.errorWrappers : [];
  const code = isRecord(wrapper) ? asCode(wrapper.error) : undefined;
  if (code && status !== 400) return readError(code);
  // Some answers report an outage here, beside `valid: false`.
  const userError = asCode(body.userError);
  if (userError && userError !== 'VALID' && userError !== 'INVALID') return readError(userError);
  if (status !== 200 || wrapper || body.actionSucceed === false || typeof body.valid !== 'boolean') {
    return unusable(status);
  }
  const details = {
    name: disclosed(body.name),
    address: disclosed(body.address),
    consultation_number: disclosed(body.requestIdentifier),
    request_date: disclosed(body.requestDate),
  };
  // A new registration takes some days to appear.
  return body.valid
    ? settled('valid', details)
    : settled('invalid', { ...details, reason: 'not_registered' }, 'short');
}

function readError(code: string): Answer {
  const details = { vendor_code: code };
  switch (code) {
    case 'MS_UNAVAILABLE':
    case 'TIMEOUT':
      return unknown('country_unavailable', details, 'fault');
    case 'VAT_BLOCKED':
      return unknown('number_blocked', details);
    case 'INVALID_INPUT':
      return failed('vendor_error', details, 'none');
    case 'INVALID_REQUESTER_INFO':
      return accountRefused(details);
    case 'IP_BLOCKED':
      return accountRefused(details, 'halt');
    case 'SERVICE_UNAVAILABLE':
      return failed('unavailable', details);
    default:
      return failed(code.includes('_MAX_CONCURRENT_REQ') ? 'rate_limited' : 'vendor_error', details);
  }
}

/** Some countries withhold names and addresses, each in its own way. */
function disclosed(value: unknown): string | undefined {
  const lines = asText(value)?.split('\n') ?? [];
  const text = lines
    .map((line) => line.trim())
    .filter(Boolean)
    .join(', ');
  return ['', '---', 'N/A'].includes(text) ? undefined : text;
}
