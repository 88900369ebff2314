import type { KeyState } from '../../../index.js';

export type ExplainedState = KeyState | 'erased' | 'expired';

export const STATE_MEANINGS: Record<ExplainedState, string> = {
  running: 'an attempt is under way, and nothing is charged until it ends',
  resumable: 'the last attempt was cut off, nothing is charged, and a retry will finish it',
  recovered: 'the last attempt was cut off, and its work has been done without the caller',
  abandoned:
    'the last attempt was cut off and no retry has come; nothing is charged, and a retry will finish it',
  unknown: 'the attempt was cut off and cannot resume',
  completed: 'a retry gets the stored response, and costs nothing',
  erased: 'the response has been erased, and the key stays spent',
  expired: 'the response is gone, and the key would count as new',
};
