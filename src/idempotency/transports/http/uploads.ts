import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { IdempotencyError } from '../../errors.js';
import type { PlatformRequest } from './platform.js';

/** A file as multer and Nest's upload interceptors describe it. */
export interface UploadedFile {
  fieldname: string;
  originalname: string;
  mimetype: string;
  buffer?: Buffer;
  path?: string;
}

/** A part as `@fastify/multipart` puts it in the body. */
interface AttachedPart {
  type: 'file' | 'field';
  fields: object;
  filename?: string;
  mimetype: string;
  value?: unknown;
  _buf?: Buffer | null;
}

export function filesOf(request: PlatformRequest): UploadedFile[] {
  // With @fastify/multipart and no upload interceptor, `file` and `files` are methods.
  const { file, files } = request as { file?: unknown; files?: unknown };
  return [file, ...(typeof files === 'object' && files ? Object.values(files) : [])]
    .flat()
    .filter((entry): entry is UploadedFile => typeof entry === 'object' && entry !== null);
}

/** The fields and files of a form, free of its boundary. Stored fingerprints depend on this shape. */
export async function uploadOf(request: PlatformRequest): Promise<unknown> {
  const { body } = request;
  if (typeof body !== 'object' || !body || ArrayBuffer.isView(body) || Symbol.asyncIterator in body)
    return body;

  const fields = Object.entries(body).map(([name, value]: [string, unknown]) => [
    name,
    Array.isArray(value) ? value.map((item) => contentOfPart(item, body)) : contentOfPart(value, body),
  ]);
  const files = new Map<string, unknown[]>();
  for (const file of filesOf(request)) {
    if (!files.has(file.fieldname)) files.set(file.fieldname, []);
    files.get(file.fieldname)!.push([file.originalname, file.mimetype, await digestOf(file)]);
  }
  return [Object.fromEntries(fields), files];
}

function contentOfPart(value: unknown, body: object): unknown {
  const part = value as AttachedPart | undefined;
  // A real part's `fields` is the body itself, which a client cannot imitate with a field of its own.
  if (part?.fields !== body) return value;
  if (part.type === 'field') return part.value;
  return [part.filename, part.mimetype, part._buf ?? refuse()];
}

async function digestOf({ buffer, path }: UploadedFile): Promise<string> {
  const hash = createHash('sha256');
  if (buffer) return hash.update(buffer).digest('hex');
  try {
    for await (const chunk of createReadStream(path!)) hash.update(chunk as Buffer);
  } catch {
    refuse();
  }
  return hash.digest('hex');
}

function refuse(): never {
  throw new IdempotencyError(
    'idempotency_payload_unsupported',
    'An uploaded file cannot be compared with that of a retry, because this route keeps it neither in memory nor on disk.',
  );
}
