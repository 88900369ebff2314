import type { OutgoingHttpHeaders } from 'node:http';
import * as zlib from 'node:zlib';
import type { StoredResponse } from '../../codec/record-codec.js';
import type { Outgoing } from './held-response.patch.js';
import type { PlatformRequest } from './platform.js';
import { headersToStore, isBodyCovered } from './stored-headers.js';

/** Stored header names are in lower case. This capitalised one means that the body is stored still compressed. */
const KEPT_CODING = 'Content-Encoding';

/**
 * Turns the response that the platform was about to send into its stored form. Undefined if it does not
 * decompress.
 */
export function toStored(
  sent: Outgoing,
  before: OutgoingHttpHeaders,
  limitBytes: number,
): StoredResponse | undefined {
  const headers = headersToStore(sent.headers, before);
  if (headers['content-encoding'] && isBodyCovered(headers)) {
    // Compressing it again could give other bytes than the digest covers.
    headers[KEPT_CODING] = headers['content-encoding'];
    delete headers['content-encoding'];
  }
  const coding = CODINGS.get(headers['content-encoding']);
  try {
    const body =
      coding && sent.body.length > 0 ? coding.decode(sent.body, { maxOutputLength: limitBytes }) : sent.body;
    return { status: sent.status, headers, body };
  } catch {
    return undefined;
  }
}

/**
 * Turns a stored response into what is sent. `headers` are this request's own, and the stored ones are added to
 * them. `replayed` is the value of that field, or nothing to leave it out.
 */
export function toOutgoing(
  response: StoredResponse,
  headers: OutgoingHttpHeaders,
  request?: PlatformRequest,
  replayed?: boolean,
): Outgoing {
  const { status } = response;
  Object.assign(headers, response.headers);
  if (headers[KEPT_CODING]) delete headers['content-encoding'];
  let body = replayed === undefined ? response.body : withReplayedField(response, replayed);

  const codingName = headers['content-encoding'];
  const coding = CODINGS.get(codingName);
  if (coding && body.length > 0 && accepts(request, String(codingName))) body = coding.encode(body);
  else if (coding) delete headers['content-encoding'];

  if (headers['transfer-encoding'] !== undefined) delete headers['transfer-encoding'];
  if (status === 204 || status === 304 || request?.method === 'HEAD') delete headers['content-length'];
  else headers['content-length'] = String(body.length);
  return { status, headers, body };
}

interface Coding {
  encode(body: Buffer): Buffer;
  decode(body: Buffer, options: { maxOutputLength: number }): Buffer;
}

/**
 * Fastify compresses before the raw response sees the body. It is stored uncompressed, because the
 * `replayed` field goes inside it and a retry may accept other codings than the first call did.
 */
const CODINGS = new Map<unknown, Coding>([
  ['gzip', { encode: zlib.gzipSync, decode: zlib.gunzipSync }],
  ['deflate', { encode: zlib.deflateSync, decode: zlib.inflateSync }],
  [
    'br',
    {
      encode: (body) =>
        zlib.brotliCompressSync(body, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 4 } }),
      decode: zlib.brotliDecompressSync,
    },
  ],
]);

const { zstdCompressSync, zstdDecompressSync } = zlib as unknown as Partial<Record<string, Coding['encode']>>;
if (zstdCompressSync && zstdDecompressSync)
  CODINGS.set('zstd', { encode: zstdCompressSync, decode: zstdDecompressSync });

function accepts(request: PlatformRequest | undefined, name: string): boolean {
  return String(request?.headers['accept-encoding'])
    .toLowerCase()
    .split(',')
    .some((entry) => entry.split(';', 1)[0]!.trim() === name && !/;\s*q=0(\.0*)?\s*$/.test(entry));
}

const JSON_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;
const NAME = Buffer.from('"replayed"');
const OPEN = 0x7b;
const CLOSE = 0x7d;

const isNotSpace = (byte: number) => byte !== 0x20 && byte !== 0x09 && byte !== 0x0a && byte !== 0x0d;

/** Adds a top-level `replayed` to a JSON object, unless it has its own or a digest or signature header covers it. */
function withReplayedField({ headers, body }: StoredResponse, replayed: boolean): Buffer {
  // A download is a file, even if it holds JSON.
  const isJson =
    JSON_TYPE.test(String(headers['content-type'])) && headers['content-disposition'] === undefined;
  if (!isJson || isBodyCovered(headers)) return body;
  const start = body.findIndex(isNotSpace) + 1;
  if (body[start - 1] !== OPEN || body.findLast(isNotSpace) !== CLOSE) return body;
  if (body.includes(NAME) && !lacksField(body)) return body;
  const rest = body.subarray(start);
  const field = Buffer.from(`"replayed":${replayed}${rest.find(isNotSpace) === CLOSE ? '' : ','}`);
  return Buffer.concat([body.subarray(0, start), field, rest]);
}

function lacksField(body: Buffer): boolean {
  try {
    return !Object.hasOwn(JSON.parse(body.toString()) as object, 'replayed');
  } catch {
    return false;
  }
}
