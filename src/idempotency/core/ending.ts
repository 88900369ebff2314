/** How the handler stood when the answer was ready. */
export interface Verdict {
  status: number;
  /** The handler chose this answer, as opposed to a timeout or a wrapper that may hide finished work. */
  fromHandler: boolean;
  /** The handler neither threw nor was cut off, so its `onCommit` writes are wanted. */
  succeeded: boolean;
}

export interface Progress {
  resumable: boolean;
  attempt: number;
  handlerStarted: boolean;
  released: boolean;
  stepStarted: boolean;
  /** A step is saved, or is under way and may yet be. */
  stepSaved: boolean;
}

/**
 * - `free`: the key may be used again, with any payload.
 * - `suspend`: the key stays bound to its payload, and the next retry resumes.
 * - `store`: the answer is replayed from now on.
 * - `commit`: as `store`, together with the `onCommit` writes.
 */
export type Ending = 'free' | 'suspend' | 'store' | 'commit';

export function decideEnding(progress: Progress, { status, fromHandler, succeeded }: Verdict): Ending {
  const first = progress.attempt === 1;
  const mayHaveActed = progress.resumable ? 'suspend' : 'store';
  if (!progress.handlerStarted) return first ? 'free' : 'suspend';
  if (progress.released) return first && !progress.stepSaved ? 'free' : mayHaveActed;
  if (status === 429 || status === 503)
    return first && fromHandler && !progress.stepStarted ? 'free' : mayHaveActed;
  if (status === 408 || status >= 500) return mayHaveActed;
  return succeeded ? 'commit' : 'store';
}
