import type { Mode } from '../options.js';

/** How the handler stood when the answer was ready. */
export interface Answer {
  status: number;
  /** The handler chose this answer, as opposed to a timeout or a wrapper that may hide finished work. */
  fromHandler: boolean;
  /** The handler neither threw nor was cut off, so its writes are wanted. */
  succeeded: boolean;
}

export interface Progress {
  mode: Mode;
  attempt: number;
  handlerStarted: boolean;
  released: boolean;
  /** An interceptor ran the handler more than once, and an earlier run may have acted. */
  earlierRunActed: boolean;
  stepStarted: boolean;
  /** A step is saved, or is under way and may yet be. */
  stepSaved: boolean;
  /** The handler threw the saved error of a step, as every later attempt would. */
  threwFinalError?: boolean;
}

/**
 * - `free`: the key may be used again, with any payload.
 * - `suspend`: the key stays bound to its payload, and the next retry resumes.
 * - `store`: the answer is replayed from now on.
 * - `commit`: as `store`, together with the handler's writes.
 */
export type Ending = 'free' | 'suspend' | 'store' | 'commit';

export function decideEnding(progress: Progress, { status, fromHandler, succeeded }: Answer): Ending {
  const { mode } = progress;
  const first = progress.attempt === 1;
  const mayHaveActed = mode === 'plain' ? 'store' : 'suspend';
  const mayFree = first && !progress.stepSaved && !progress.earlierRunActed;
  if (!progress.handlerStarted) return first ? 'free' : 'suspend';
  if (progress.released) return mayFree ? 'free' : mayHaveActed;
  if (progress.threwFinalError && fromHandler) return 'store';
  if (status === 429 || status === 503) {
    // A plain handler may have acted first. Only `releaseOn` says that it has not.
    const didNothing =
      mode === 'transactional' || (mode === 'resumable' && fromHandler && !progress.stepStarted);
    return mayFree && didNothing ? 'free' : mayHaveActed;
  }
  if (status === 408 || status >= 500) return mayHaveActed;
  return succeeded && (mode !== 'transactional' || status < 400) ? 'commit' : 'store';
}
