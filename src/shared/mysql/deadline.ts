/** Settles as `work` does, unless the time runs out first: then `expire` cleans up and gives the error. */
export function withDeadline<T>(work: Promise<T>, deadlineMs: number, expire: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(expire()), deadlineMs);
    void work.then(resolve, reject).then(() => clearTimeout(timer));
  });
}

/** Resolves when `work` does, or to nothing when the time is up. */
export function atMost<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    void work.then(resolve, reject).then(() => clearTimeout(timer));
  });
}
