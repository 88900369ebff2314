import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';

const FIRST = Symbol('first');
const SECOND = Symbol('second');

/** V8 turns an object into a hash table when a property other than its newest is deleted. */
function makeHashTable(target: object): void {
  const object = target as Record<symbol, unknown>;
  object[FIRST] = object[SECOND] = true;
  delete object[SECOND];
  delete object[FIRST];
}

/**
 * Express swaps the prototype of each request and response. From then on V8 builds a new hidden class for
 * every property that anyone adds, and holding a response adds several. Hash tables share one class, which
 * nearly halves the cost of a protected request. Nothing that JavaScript can observe changes.
 */
export function speedUpExpress(server: EventEmitter): void {
  server.prependListener('request', (request: IncomingMessage, response: object) => {
    if (request.headers['idempotency-key'] === undefined) return;
    makeHashTable(request);
    makeHashTable(response);
  });
}
