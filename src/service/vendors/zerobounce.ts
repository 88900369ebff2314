import { WholeNumber } from '../catalog/index.js';
import { precheckEmail } from './checks/email-format.js';
import { basePath, httpRemote, unusable } from './http-remote.js';
import { accountRefused, asCode, asFlag, asText, deliverable, settled, unknown } from './outcome.js';
import type { Answer, Details } from './outcome.js';
import { readSecret, HttpRoute, VENDOR_MARGIN_MS, type Adapter, type Env } from './vendor.js';

export class ZeroBounce extends HttpRoute {
  /** ZeroBounce takes a timeout of 3 to 60 seconds. */
  @WholeNumber(3000 + VENDOR_MARGIN_MS, 60_000 + VENDOR_MARGIN_MS)
  override timeout_ms = 15_000 + VENDOR_MARGIN_MS;
  override url = 'https://api.zerobounce.net';

  open(env: Env): Adapter {
    const path = `${basePath(this.url)}/v2/validate`;
    const fixed = {
      api_key: readSecret(env, 'ZEROBOUNCE_API_KEY'),
      ip_address: '',
      timeout: String(Math.floor((this.timeout_ms - VENDOR_MARGIN_MS) / 1000)),
    };
    return {
      precheck: precheckEmail,
      remote: httpRemote(this, {
        // A bad key is also answered with an HTML page under 403.
        accountRefusal: 'halt',
        request: (email) => ({
          method: 'GET',
          path: `${path}?${new URLSearchParams({ ...fixed, email }).toString()}`,
        }),
        read,
      }),
    };
  }
}

function read(status: number, body: Details): Answer {
  if (status !== 200) return unusable(status);
  // A bad key or no credits. Two hundred such requests in an hour get our address blocked.
  if (Array.isArray(body.error) ? body.error.length > 0 : body.error) return accountRefused({}, 'halt');
  if (!asText(body.status)) return unusable(status);

  const subStatus = asCode(body.sub_status);
  // Picked one by one, because the answer also holds the owner's name, gender and location.
  const details = {
    reason: subStatus,
    role: subStatus?.startsWith('role_based') || undefined,
    free: asFlag(body.free_email),
    did_you_mean: asText(body.did_you_mean),
  };
  const acceptsAll = String(body.catchall_domain) === 'true' || /(accept|catch)_all$/.test(subStatus ?? '');
  switch (body.status) {
    case 'valid':
      return deliverable(details, acceptsAll);
    case 'invalid':
      return settled('invalid', details, subStatus === 'mailbox_quota_exceeded' ? 'short' : 'full');
    case 'catch-all':
      return deliverable(details, true);
    case 'spamtrap':
    case 'abuse':
      return settled('invalid', { ...details, reason: body.status });
    case 'do_not_mail':
      // info@ and sales@ are ordinary business contacts.
      if (details.role) return deliverable(details, acceptsAll);
      return settled('invalid', { ...details, reason: subStatus ?? body.status });
    default:
      return unknown(subStatus ?? 'no_verdict', details);
  }
}
