import { stat, unlink } from 'node:fs/promises';
import { basename } from 'node:path';
import { isMultipart, type PlatformRequest } from './platform.js';
import { filesOf } from './uploads.js';

/** Multer's own names, UUIDs, and a time followed by a random number. */
const RANDOM_NAME = /[\da-f]{32}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\d{13}-\d{6}/i;

/** The file system's clock ticks more coarsely than ours. */
const CLOCK_TICK_MS = 10;
const REMEMBER_MS = 60_000;

const arrivals = new WeakMap<PlatformRequest, number>();
const recentlyKept = new Set<string>();

/** Call before the upload is read. */
export function noteUpload(request: PlatformRequest): void {
  if (isMultipart(request)) arrivals.set(request, Date.now());
}

/** Call when the files go to a handler. */
export function keepUpload(request: PlatformRequest): void {
  if (!arrivals.has(request)) return;
  for (const { path } of filesOf(request)) {
    if (!path) continue;
    recentlyKept.add(path);
    setTimeout(() => recentlyKept.delete(path), REMEMBER_MS).unref();
  }
}

/**
 * Removes the files of a request whose handler will not run. An app that names files after the upload
 * or the user has written this one over the first call's, so a file stays unless it is surely new.
 */
export function discardUpload(request: PlatformRequest): void {
  const arrival = arrivals.get(request);
  if (arrival === undefined) return;
  for (const { path, originalname } of filesOf(request)) {
    const random = typeof path === 'string' && RANDOM_NAME.exec(basename(path))?.[0];
    if (!random || String(originalname).includes(random)) continue;
    stat(path)
      .then(async ({ birthtimeMs }) => {
        if (birthtimeMs >= arrival - CLOCK_TICK_MS && !recentlyKept.has(path)) await unlink(path);
      })
      .catch(() => undefined);
  }
}
