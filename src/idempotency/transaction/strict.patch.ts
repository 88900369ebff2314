// `strictTransactions`: refuses a transaction whose work gets ahead of its commit. That is how a job, a mail, a cache,
// a lock or a shared queue comes to depend on rows that nobody else can see yet, and that may be rolled back.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { Socket } from 'node:net';
import { promiseHooks } from 'node:v8';
import { currentScope, enterScope, inScope, type Scope } from './scope.js';

const REMEDY = 'Move that to afterCommit() or afterTransaction(), or to outsideTransaction() if it is meant';

let watched = 0;
let stop: (() => void) | undefined;
let hasPatchedSockets = false;

/** Call it as a strict transaction begins, and the function that it returns as that ends. */
export function watchForEscapes(): () => void {
  if (!hasPatchedSockets) patchSockets();
  if (watched++ === 0) stop = watchPromises();
  return () => {
    if (--watched === 0) stop!();
  };
}

function noteEscape(scope: Scope | undefined, what: string): void {
  const transaction = scope?.transaction;
  if (transaction?.policy.strictTransactions && transaction.hasWritten && transaction.isOpen)
    transaction.refuse(`after its first write it ${what}, which strictTransactions forbids`, REMEDY);
}

function watchPromises(): () => void {
  // The request in whose context each promise was made.
  const requests = new WeakMap<Promise<unknown>, object>();
  const onRequest = () => enterScope({ request: {} });
  subscribe('http.server.request.start', onRequest);
  const stopHooks = promiseHooks.createHook({
    init(promise) {
      const request = currentScope()?.request;
      if (request) requests.set(promise, request);
    },
    settled(promise) {
      const scope = currentScope();
      if (scope?.request && (requests.get(promise) ?? scope.request) !== scope.request)
        noteEscape(scope, 'woke another request, as a shared queue, a DataLoader or a mutex does');
    },
  }) as () => void;
  return () => {
    stopHooks();
    unsubscribe('http.server.request.start', onRequest);
  };
}

/** The bytes still go, since throwing inside a client that requests share would corrupt it. */
function patchSockets(): void {
  hasPatchedSockets = true;
  const methods = Socket.prototype as unknown as Record<'write' | 'connect', (...args: unknown[]) => unknown>;
  const { write, connect } = methods;
  methods.write = function (this: { fd?: number }, ...args) {
    const scope = currentScope();
    const isLog = this.fd === 1 || this.fd === 2;
    if (!isLog && !scope?.transaction?.ownsSocket(this, args[0]))
      noteEscape(scope, 'sent bytes to another system');
    return write.apply(this, args);
  };
  methods.connect = function (...args) {
    const scope = currentScope();
    if (!scope?.request) return connect.apply(this, args);
    noteEscape(scope, 'connected to another system');
    // A socket's callbacks run in the context that opened it, whichever request they are for.
    return inScope({ request: undefined }, () => connect.apply(this, args));
  };
}
