import type { KeyDetails } from '../../../index.js';

export type KeyView = ReturnType<typeof viewOfKey>;

/** A key's record as an operator sees it, in `onceover explain` and in the console. */
export function viewOfKey(details: KeyDetails) {
  const { response } = details;
  return {
    verification_id: details.executionId,
    attempts: details.attempts,
    created_at: details.createdAt.toISOString(),
    ended_at: details.endedAt?.toISOString() ?? null,
    expires_at: details.expiresAt.toISOString(),
    saved_steps: [...details.steps.keys()],
    response: response && !response.omitted ? { status: response.status, body: bodyOf(response.body) } : null,
    /** Why there is no response, if there was one. */
    omitted: response?.omitted ?? null,
    unreadable: details.unreadable,
  };
}

/** A damaged record is when an operator most needs to look, so a body that is not JSON is shown as text. */
function bodyOf(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return bytes.toString();
  }
}
