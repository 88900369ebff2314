import { constants } from 'node:os';
import { signalExitListeners } from './internals/signal-exit.js';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/** npm passes on a Ctrl-C that its child has had already. */
const ECHO_MS = 100;

export interface Stoppable {
  /** Whether a shutdown is being held up by running work. */
  readonly isWaiting: boolean;
  drain(): Promise<void>;
}

const apps = new Set<Stoppable>();
let signalledAt = Infinity;

/**
 * An app that handles the signal, as `enableShutdownHooks()` does, decides when to close. One that does
 * not would die in mid-handler, so the signal is put off until the handlers have finished. Either way, a
 * second signal ends the wait.
 */
function onSignal(signal: NodeJS.Signals): void {
  const now = performance.now();
  if (now - signalledAt > ECHO_MS && [...apps].some((app) => app.isWaiting))
    process.exit(128 + constants.signals[signal]);
  signalledAt = Math.min(signalledAt, now);
  if (process.listenerCount(signal) > 1 + signalExitListeners()) return;
  void Promise.all(Array.from(apps, (app) => app.drain())).then(() => {
    for (const app of apps) stopHandlingSignals(app);
    process.kill(process.pid, signal);
  });
}

export function handleSignals(app: Stoppable): void {
  if (apps.size === 0) for (const signal of SIGNALS) process.prependListener(signal, onSignal);
  apps.add(app);
}

export function stopHandlingSignals(app: Stoppable): void {
  if (apps.delete(app) && apps.size === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
}
