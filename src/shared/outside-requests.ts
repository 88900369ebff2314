import { AsyncResource } from 'node:async_hooks';

/** Made as the module loads, before there is any request. */
const root = new AsyncResource('onceover');

/** Runs work that several requests share, so that it sees no request's tenant, log id or span. */
export function outsideRequests<T>(work: () => T): T {
  return root.runInAsyncScope(work);
}
