import { Flag, WholeNumber } from '../catalog/index.js';
import { precheckEmail } from './checks/email-format.js';
import { basePath, httpRemote, unusable } from './http-remote.js';
import { asCode, asFlag, asText, deliverable, failed, settled, unknown } from './outcome.js';
import type { Answer, Details } from './outcome.js';
import { readSecret, HttpRoute, VENDOR_MARGIN_MS, type Adapter, type Env } from './vendor.js';

export class Kickbox extends HttpRoute {
  @WholeNumber(1000 + VENDOR_MARGIN_MS, 30_000 + VENDOR_MARGIN_MS)
  override timeout_ms = 6000 + VENDOR_MARGIN_MS;

  /** Kickbox's limit for one IP address. */
  override concurrency = 25;
  override url = 'https://api.kickbox.com';

  @Flag()
  sandbox = false;

  open(env: Env): Adapter {
    const key = readSecret(env, 'KICKBOX_API_KEY');
    const isTestKey = key.startsWith('test_');
    if (isTestKey && !this.sandbox) {
      throw new Error(
        'KICKBOX_API_KEY is a test key, which calls any address deliverable: use a live key, or set "sandbox": true on the route',
      );
    }
    const path = `${basePath(this.url)}/v2/verify?timeout=${this.timeout_ms - VENDOR_MARGIN_MS}&email=`;
    const headers = { authorization: `Bearer ${key}` };
    return {
      precheck: precheckEmail,
      remote: httpRemote(this, {
        // 403 is a bad key or an empty balance.
        accountRefusal: 'fault',
        request: (email) => ({ method: 'GET', path: path + encodeURIComponent(email), headers }),
        read: isTestKey ? readSandbox : read,
      }),
    };
  }
}

function read(status: number, body: Details): Answer {
  if (status !== 200) return unusable(status);
  if (body.success === false) return failed('vendor_error');
  if (!asText(body.result)) return unusable(status);

  const reason = asCode(body.reason);
  const details = {
    reason,
    role: asFlag(body.role),
    free: asFlag(body.free),
    disposable: asFlag(body.disposable),
    accept_all: asFlag(body.accept_all),
    did_you_mean: asText(body.did_you_mean),
  };
  switch (body.result) {
    case 'deliverable':
      return deliverable(details, body.accept_all === true);
    case 'undeliverable':
      return settled('invalid', details, reason === 'invalid_smtp' ? 'short' : 'full');
    case 'risky':
      if (reason !== 'low_quality') return settled('risky', details);
      if (body.disposable === true) return settled('invalid', { ...details, reason: 'disposable' });
      return deliverable(details, body.accept_all === true);
    default:
      return unknown(reason ?? 'no_verdict', details);
  }
}

/** Made-up verdicts must not outlive the test key in the cache. */
function readSandbox(status: number, body: Details): Answer {
  const answer = read(status, body);
  if (answer.status !== 'settled') return answer;
  return settled(answer.verdict, { ...answer.details, sandbox: true }, 'none');
}
