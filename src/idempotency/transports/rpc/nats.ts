import { microservices as nest } from '../../optional-packages.js';
import type { CallResult } from '../call/call-result.js';
import { keyHeaderIn, Message } from './message.js';

interface NatsContext {
  getHeaders(): { keys?(): string[]; get(name: string): unknown } | undefined;
}

/** Nest and the NATS client accept any object with an `encode` method as a reply's headers. */
interface ReplyHeaders {
  encode?(): Uint8Array;
  encoded?: Uint8Array;
}

function mapHeaders(result: CallResult, change: (headers: ReplyHeaders) => ReplyHeaders): CallResult {
  const values = result.values.map((value) => {
    if (!(value instanceof nest.NatsRecord)) return value;
    const { data, headers } = value as { data: unknown; headers?: ReplyHeaders };
    return new nest.NatsRecord(data, headers && change(headers));
  });
  return { ...result, values };
}

export class NatsMessage extends Message<NatsContext> {
  /** The client's headers are stored as their bytes, so that a replay needs none of its classes. */
  override toStored(result: CallResult): CallResult {
    return mapHeaders(result, (headers) =>
      typeof headers.encode === 'function' ? { encoded: headers.encode() } : headers,
    );
  }

  override fromStored(result: CallResult): CallResult {
    return mapHeaders(result, (headers) =>
      Buffer.isBuffer(headers.encoded) ? { encode: () => headers.encoded! } : headers,
    );
  }

  protected override keyHeader(): unknown {
    const headers = this.context.getHeaders();
    if (!headers?.keys) return super.keyHeader();
    return keyHeaderIn(Object.fromEntries(headers.keys().map((name) => [name, headers.get(name)])));
  }
}
