import type { StoredResponse } from '../../codec/record-codec.js';
import { isBodyCovered } from './stored-headers.js';

const JSON_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;
const NAME = Buffer.from('"replayed"');
const WHITESPACE = new Set([0x20, 0x09, 0x0a, 0x0d]);
const OPEN = 0x7b;
const CLOSE = 0x7d;

function skipSpace(body: Buffer, from: number, direction: 1 | -1): number {
  let index = from;
  while (WHITESPACE.has(body[index]!)) index += direction;
  return index;
}

/** A download is a file, even if it holds JSON, and is left alone. */
function isJsonObject({ headers, body }: StoredResponse): boolean {
  return (
    JSON_TYPE.test(String(headers['content-type'])) &&
    headers['content-disposition'] === undefined &&
    body[skipSpace(body, 0, 1)] === OPEN &&
    body[skipSpace(body, body.length - 1, -1)] === CLOSE
  );
}

/** The body with a top-level `replayed`. One that has its own, or that a header vouches for, stays as it is. */
export function withReplayedField(response: StoredResponse, replayed: boolean): Buffer {
  const { body } = response;
  if (!isJsonObject(response) || isBodyCovered(response.headers)) return body;
  if (body.includes(NAME) && !lacksField(body)) return body;
  const start = skipSpace(body, 0, 1) + 1;
  const comma = body[skipSpace(body, start, 1)] === CLOSE ? '' : ',';
  return Buffer.concat([
    body.subarray(0, start),
    Buffer.from(`"replayed":${replayed}${comma}`),
    body.subarray(start),
  ]);
}

function lacksField(body: Buffer): boolean {
  try {
    return !Object.hasOwn(JSON.parse(body.toString()) as object, 'replayed');
  } catch {
    return false;
  }
}
