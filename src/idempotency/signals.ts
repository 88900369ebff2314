import { constants } from 'node:os';
import type { PendingWork } from './core/pending-work.js';
import { finishAll } from './hook-order.patch.js';
import { signalExitListeners } from './signal-exit.patch.js';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/** A Ctrl-C under npm arrives twice: from the terminal, and forwarded by npm. */
const DUPLICATE_SIGNAL_MS = 100;

/** Nest raises the signal again when an app has closed. To another app in the process, that is no second signal. */
const RAISED_AGAIN_MS = 1000;

const apps = new Set<PendingWork>();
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
  void Promise.all(Array.from(apps, finishAll)).then(() => {
    for (const app of apps) stopHandlingSignals(app);
    process.kill(process.pid, signal);
  });
}

export function handleSignals(app: PendingWork): void {
  if (apps.size === 0) for (const signal of SIGNALS) process.prependListener(signal, onSignal);
  apps.add(app);
}

export function stopHandlingSignals(app: PendingWork): void {
  closedAt = performance.now();
  if (apps.delete(app) && apps.size === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
}
