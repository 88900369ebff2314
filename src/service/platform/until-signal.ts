const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/** Resolves on SIGTERM or SIGINT. Repeats are ignored, because npm and a terminal may each send one. */
export function untilSignal(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of SIGNALS) process.on(signal, () => resolve());
  });
}
