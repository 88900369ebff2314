/**
 * Time is counted in slices of this length, each a timer of its own. While the event loop is blocked, MySQL's
 * answer cannot be read, so however long that lasts it uses up only one slice.
 */
const SLICE_MS = 500;

function race<T>(work: Promise<T>, ms: number, expire: () => T | Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout;
    const wait = (leftMs: number) => {
      const next = () => (leftMs > SLICE_MS ? wait(leftMs - SLICE_MS) : resolve(expire()));
      timer = setTimeout(next, Math.min(leftMs, SLICE_MS));
    };
    wait(ms);
    void work.then(resolve, reject).then(() => clearTimeout(timer));
  });
}

/** Settles as `work` does, unless the time runs out first: then `expire` cleans up and gives the error. */
export function withDeadline<T>(work: Promise<T>, deadlineMs: number, expire: () => Error): Promise<T> {
  return race(work, deadlineMs, () => Promise.reject(expire()));
}

/** Resolves when `work` does, or to nothing when the time is up. */
export function atMost<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return race<T | undefined>(work, ms, () => undefined);
}
