import { isRecord, OneOf } from '../catalog/index.js';
import { basePath, impactOfStatus, httpRemote, unusable } from './http-remote.js';
import { accountRefused, asCode, asText, failed, settled, unknown } from './outcome.js';
import type { Answer, Details } from './outcome.js';
import { readSecret, HttpRoute, type Adapter, type Env } from './vendor.js';

const PACKAGES = { line_type_intelligence: readLineType, line_status: readLineStatus };
type Package = keyof typeof PACKAGES;

const LINE_TYPES = new Set([
  'mobile',
  'landline',
  'fixedVoip',
  'nonFixedVoip',
  'tollFree',
  'personal',
  'premium',
  'sharedCost',
  'uan',
  'voicemail',
  'pager',
]);

/** Twilio Lookup v2. Each package is paid for, so a route asks for one. */
export class Twilio extends HttpRoute {
  override url = 'https://lookups.twilio.com';

  @OneOf(Object.keys(PACKAGES))
  package!: Package;

  open(env: Env): Adapter {
    const path = `${basePath(this.url)}/v2/PhoneNumbers/`;
    const headers = { authorization: `Basic ${btoa(readCredentials(env))}` };
    return {
      // Twilio reads anything but E.164 as a number in the US.
      precheck: (number) =>
        /^\+\d+$/.test(number) ? undefined : settled('invalid', { reason: 'not_a_number' }),
      remote: httpRemote(this, {
        request: (number) => ({
          method: 'GET',
          path: `${path}${encodeURIComponent(number)}?Fields=${this.package}`,
          headers,
        }),
        read: (status, body) => read(status, body, this.package),
      }),
    };
  }
}

function readCredentials(env: Env): string {
  const byAccount = !env.TWILIO_API_KEY && env.TWILIO_ACCOUNT_SID;
  const names = byAccount
    ? ['TWILIO_ACCOUNT_SID', 'TWILIO_AUTH_TOKEN']
    : ['TWILIO_API_KEY', 'TWILIO_API_SECRET'];
  return names.map((name) => readSecret(env, name)).join(':');
}

function read(status: number, body: Details, name: Package): Answer {
  if (typeof body.code === 'number') return readError(body.code, status);
  if (status === 401) return accountRefused({ http_status: status });
  if (status !== 200 || typeof body.valid !== 'boolean') return unusable(status);
  if (!body.valid) {
    const errors: unknown[] = Array.isArray(body.validation_errors) ? body.validation_errors : [];
    return settled('invalid', { reason: asCode(errors[0])?.toLowerCase() ?? 'invalid_number' });
  }
  const result = body[name];
  if (!isRecord(result)) return unusable(status);
  if (result.error_code != null) return readError(Number(result.error_code), status);
  return PACKAGES[name](result, { country: asCode(body.country_code) });
}

function readLineType(result: Details, details: Details): Answer {
  const type = asCode(result.type);
  if (type === undefined || !LINE_TYPES.has(type)) return unknown('no_verdict', details);
  return settled('valid', {
    ...details,
    line_type: type,
    carrier: asText(result.carrier_name),
    mobile_country_code: asCode(result.mobile_country_code),
    mobile_network_code: asCode(result.mobile_network_code),
  });
}

function readLineStatus(result: Details, details: Details): Answer {
  const status = asCode(result.status)?.toLowerCase();
  switch (status) {
    case 'active':
    case 'reachable':
      return settled('valid', { ...details, line_status: status });
    case 'unreachable':
      return settled('valid', { ...details, line_status: status }, 'short');
    case 'inactive':
      return settled('invalid', { ...details, line_status: status, reason: status });
    default:
      return unknown('no_verdict', details);
  }
}

/** The same codes can come inside a package or as an HTTP error. */
function readError(code: number, status: number): Answer {
  const details = Number.isInteger(code) ? { vendor_code: code } : {};
  switch (code) {
    case 60600:
    case 60607:
    case 60610:
    case 60612:
      return unknown('no_coverage', details);
    // Canada needs an approval, and Europe another Twilio region. Other countries go on.
    case 60601:
    case 60614:
      return accountRefused(details, 'none');
    case 20003:
    case 60606:
    case 60619:
      return accountRefused(details);
    case 60608:
      return failed('unavailable', details);
    case 60616:
      return failed('rate_limited', details);
    // The limit on asking about one number.
    case 60626:
      return failed('rate_limited', details, 'none');
    default:
      if (status === 401) return accountRefused(details);
      return failed('vendor_error', details, impactOfStatus(status));
  }
}
