import { constants } from 'node:os';
import { signalExitListeners } from './signal-exit.patch.js';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/** A Ctrl-C under npm arrives twice: from the terminal, and forwarded by npm. */
const DUPLICATE_SIGNAL_MS = 100;

/** Nest raises the signal again when an app has closed, though another in the process may still be closing. */
const RAISED_AGAIN_MS = 1000;

export interface Stoppable {
  /** Whether a shutdown is being held up by running work. */
  readonly isWaiting: boolean;
  beforeClose(): Promise<void>;
}

const apps = new Set<Stoppable>();
let signalledAt = Infinity;
let closedAt = -Infinity;

/**
 * An app that handles the signal, as with `enableShutdownHooks()`, decides itself when to close. Any other app
 * would die in mid-handler, so we wait for its handlers and then raise the signal again. A second signal exits at
 * once.
 */
function onSignal(signal: NodeJS.Signals): void {
  const now = performance.now();
  const isDuplicate = now - signalledAt <= DUPLICATE_SIGNAL_MS || now - closedAt <= RAISED_AGAIN_MS;
  if (!isDuplicate && [...apps].some((app) => app.isWaiting)) process.exit(128 + constants.signals[signal]);
  signalledAt = Math.min(signalledAt, now);
  if (process.listenerCount(signal) > 1 + signalExitListeners()) return;
  void Promise.all(Array.from(apps, (app) => app.beforeClose())).then(() => {
    for (const app of apps) stopHandlingSignals(app);
    process.kill(process.pid, signal);
  });
}

export function handleSignals(app: Stoppable): void {
  if (apps.size === 0) for (const signal of SIGNALS) process.prependListener(signal, onSignal);
  apps.add(app);
}

export function stopHandlingSignals(app: Stoppable): void {
  closedAt = performance.now();
  if (apps.delete(app) && apps.size === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
}
