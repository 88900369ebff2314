import * as zlib from 'node:zlib';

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

export function codingNamed(name: unknown): Coding | undefined {
  return CODINGS.get(name);
}

export function accepts(acceptEncoding: unknown, name: string): boolean {
  return String(acceptEncoding)
    .toLowerCase()
    .split(',')
    .some((entry) => entry.split(';', 1)[0]!.trim() === name && !/;\s*q=0(\.0*)?\s*$/.test(entry));
}
