import { IdempotencyError } from '../../errors.js';
import { rawRequestOf, type PlatformRequest } from './platform.js';

/** The types whose parsers may rightly make an empty value of a body. */
const MAY_BE_EMPTY = /^(application\/([\w.-]+\+)?json|application\/x-www-form-urlencoded|multipart\/)/i;

/** Refuses a body that was sent and not parsed. It gives a promise only if it must wait to find out. */
export function refuseUnreadBody(request: PlatformRequest): Promise<void> | undefined {
  const { headers, body } = request;
  if (!isEmpty(body)) return undefined;
  const raw = rawRequestOf(request);
  if (body !== undefined && raw.readableDidRead && MAY_BE_EMPTY.test(headers['content-type'] ?? ''))
    return undefined;

  const length = headers['content-length'];
  const unstated =
    length === undefined && (headers['transfer-encoding'] !== undefined || raw.httpVersionMajor === 2);
  if (Number(length) > 0 || (unstated && raw.readableDidRead)) refuse();
  if (!unstated || raw.readableEnded) return undefined;
  if (raw.destroyed) refuse();

  // Only its first bytes, or its end, can tell whether there is a body of unstated length.
  return new Promise<void>((resolve) => {
    const look = () => {
      raw.off('readable', look).off('end', look).off('close', look);
      resolve();
    };
    raw.on('readable', look).on('end', look).on('close', look);
  }).then(() => (raw.readableLength > 0 || (raw.destroyed && !raw.readableEnded) ? refuse() : undefined));
}

/** What a parser leaves behind when it skips a body. */
function isEmpty(body: unknown): boolean {
  if (body === undefined || body === null) return true;
  if (typeof body !== 'object' || ArrayBuffer.isView(body)) return false;
  for (const _name in body) return false;
  return Object.prototype.toString.call(body) === '[object Object]';
}

function refuse(): never {
  throw new IdempotencyError(
    'idempotency_payload_unsupported',
    'The body cannot be compared with that of a retry, because this route has no parser for its Content-Type.',
  );
}
