import type { Sealer } from '../../shared/encryption/sealer.js';
import type { Log } from '../../shared/mysql/database.js';
import { IdempotencyError } from '../errors.js';
import { clip } from './record-key.js';
import { kindOfEntry, type StepEntry } from './step-entry.js';
import type { StepValues } from './step-value.js';

export type StoredHeaders = Record<string, string | string[]>;

export interface StoredResponse {
  status: number;
  headers: StoredHeaders;
  body: Buffer;
  /** Why the body is not there. A retry then gets an error, and nothing runs. */
  omitted?: 'too_large' | 'erased';
}

/** The response, or else a note that it was too large to store. */
export function withinLimit(
  status: number,
  response: StoredResponse | undefined,
  limitBytes: number,
): StoredResponse {
  if (response && response.body.length <= limitBytes) return response;
  return { status, headers: {}, body: Buffer.alloc(0), omitted: 'too_large' };
}

/** The record that a stored value belongs to. An encrypted value opens only with the same identity. */
export interface RecordIdentity {
  scope: Buffer;
  key: Buffer;
  executionId: Buffer;
}

type RecordKey = Omit<RecordIdentity, 'executionId'>;

export interface SavedSteps {
  entries: ReadonlyMap<string, StepEntry>;
  bytes: number;
}

/** Erasing a key replaces its fingerprint with this, because a short payload could be guessed from the real one. */
export const ERASED_FINGERPRINT = Buffer.alloc(32);

const NEWLINE = 0x0a;
const LENGTH_BYTES = 4;

/**
 * The stored form of responses and steps.
 *
 * A response is `[status, headers, omitted?]` in JSON, a newline and the body, sealed. Steps are a row
 * of frames, each a 32-bit length and a sealed `[name, entry]` in JSON.
 */
export class RecordCodec {
  constructor(
    private readonly sealer: Sealer,
    readonly values: StepValues,
    private readonly log: Log,
  ) {}

  /** With encryption on, it is keyed and bound to its record, so equal payloads do not show as equal. */
  encodeFingerprint({ scope, key }: RecordKey, fingerprint: Buffer): Buffer {
    return this.sealer.sealHash(fingerprint, ['fingerprint', scope, key]);
  }

  /** Throws if the encryption key is missing: a false conflict would make the caller run again under a new key. */
  hasFingerprint(record: RecordKey & { fingerprint: Buffer }, fingerprint: Buffer): boolean {
    const context = ['fingerprint', record.scope, record.key];
    return this.reading(() => this.sealer.matchesHash(record.fingerprint, fingerprint, context));
  }

  encodeResponse(record: RecordIdentity, { status, headers, body, omitted }: StoredResponse): Buffer {
    const head = JSON.stringify(omitted ? [status, headers, omitted] : [status, headers]);
    return this.sealer.seal([Buffer.from(`${head}\n`), body], contextOf(record, 'response'));
  }

  decodeResponse(record: RecordIdentity, stored: Buffer): StoredResponse {
    return this.reading(() => {
      const bytes = this.sealer.open(stored, contextOf(record, 'response'));
      const end = bytes.indexOf(NEWLINE);
      const [status, headers, omitted] = JSON.parse(bytes.toString('utf8', 0, end)) as [
        number,
        StoredHeaders,
        StoredResponse['omitted'],
      ];
      if (!Number.isInteger(status) || typeof headers !== 'object') throw new SyntaxError();
      return { status, headers, omitted, body: bytes.subarray(end + 1) };
    });
  }

  encodeLabel(record: RecordIdentity, label: string): Buffer {
    return this.sealer.seal([Buffer.from(clip(label))], contextOf(record, 'label'));
  }

  /** A label that cannot be opened is left out, since nothing depends on it. */
  decodeLabel(record: RecordIdentity, stored: Buffer | null): string | undefined {
    try {
      return stored ? this.sealer.open(stored, contextOf(record, 'label')).toString() : undefined;
    } catch {
      return undefined;
    }
  }

  encodeStep(record: RecordIdentity, name: string, entry: StepEntry): Buffer {
    const sealed = this.sealer.seal([Buffer.from(JSON.stringify([name, entry]))], contextOf(record, 'step'));
    const frame = Buffer.allocUnsafe(LENGTH_BYTES + sealed.length);
    frame.writeUInt32BE(sealed.length);
    sealed.copy(frame, LENGTH_BYTES);
    return frame;
  }

  readSteps(record: RecordIdentity, stored: Buffer | null): SavedSteps {
    return this.reading(() => {
      const entries = new Map<string, StepEntry>();
      for (let offset = 0; stored && offset < stored.length;) {
        const start = offset + LENGTH_BYTES;
        offset = start + stored.readUInt32BE(offset);
        const json = this.sealer.open(stored.subarray(start, offset), contextOf(record, 'step')).toString();
        entries.set(...(JSON.parse(json) as [string, StepEntry]));
      }
      return { entries, bytes: stored?.length ?? 0 };
    });
  }

  decodeResult(entry: StepEntry): unknown {
    return this.reading(() => this.values.decode(entry));
  }

  /** The results of the steps that succeeded, by name, for a person to read. */
  decodeSteps(record: RecordIdentity, stored: Buffer | null): Map<string, unknown> {
    const results = [...this.readSteps(record, stored).entries].filter(
      ([, entry]) => kindOfEntry(entry) === 'result',
    );
    return new Map(
      results.map(([name, entry]) => [name, this.reading(() => this.values.tolerant().decode(entry))]),
    );
  }

  private reading<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      // A JSON error would quote the record.
      const { name, message } = error as Error;
      this.log.error(`A record cannot be read: ${name === 'SyntaxError' ? 'it is damaged' : message}`);
      throw new IdempotencyError('idempotency_record_unreadable');
    }
  }
}

function contextOf({ scope, key, executionId }: RecordIdentity, purpose: string): (Buffer | string)[] {
  return [purpose, scope, key, executionId];
}
