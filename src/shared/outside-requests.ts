import { AsyncResource } from 'node:async_hooks';

/** Made as the module loads, before there is any request. */
const root = new AsyncResource('onceover');

/** Runs work that several requests share, so that it sees no request's tenant, log id or span. */
export function outsideRequests<T>(work: () => T): T {
  return root.runInAsyncScope(work);
}

/** Our own statements make no spans: their text holds keys and scopes, and our polling would flood a trace store. */
export let untraced = <T>(work: () => T): T => work();

export function setUntraced(runner: typeof untraced): void {
  untraced = runner;
}
