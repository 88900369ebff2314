import type { withOperations } from './operations.js';

/** Runs a command's work on the database. Nest loads only now, so `--help` is quick. */
export const operate: typeof withOperations = async (...args) =>
  (await import('./operations.js')).withOperations(...args);
