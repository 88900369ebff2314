import type { OutgoingHttpHeaders } from 'node:http';
import type { StoredResponse } from '../../codec/record-codec.js';
import { accepts, codingNamed } from './content-coding.js';
import type { Outgoing } from './held-response.patch.js';
import { withReplayedField } from './replayed-field.js';
import { headersToStore, isBodyCovered } from './stored-headers.js';

/** In this spelling, the header says that the body is stored as it was sent. */
const KEPT_CODING = 'Content-Encoding';

/** What the platform was about to send, in the form that is kept. Nothing, if it does not decompress. */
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
  const coding = codingNamed(headers['content-encoding']);
  try {
    const body =
      coding && sent.body.length > 0 ? coding.decode(sent.body, { maxOutputLength: limitBytes }) : sent.body;
    return { status: sent.status, headers, body };
  } catch {
    return undefined;
  }
}

export interface Presentation {
  /** The value of the `replayed` field, or nothing to leave it out. */
  replayed?: boolean;
  acceptEncoding?: unknown;
  method?: string;
}

/** A kept response as it goes on the wire. `headers` are those of this exchange, and are added to. */
export function toOutgoing(
  response: StoredResponse,
  headers: OutgoingHttpHeaders,
  { replayed, acceptEncoding, method }: Presentation,
): Outgoing {
  const { status } = response;
  Object.assign(headers, response.headers);
  if (headers[KEPT_CODING]) delete headers['content-encoding'];
  let body = replayed === undefined ? response.body : withReplayedField(response, replayed);

  const codingName = headers['content-encoding'];
  const coding = codingNamed(codingName);
  if (coding && body.length > 0 && accepts(acceptEncoding, String(codingName))) body = coding.encode(body);
  else if (coding) delete headers['content-encoding'];

  if (headers['transfer-encoding'] !== undefined) delete headers['transfer-encoding'];
  if (status === 204 || status === 304 || method === 'HEAD') delete headers['content-length'];
  else headers['content-length'] = String(body.length);
  return { status, headers, body };
}
