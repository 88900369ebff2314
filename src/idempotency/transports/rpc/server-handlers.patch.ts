import { from, isObservable, mergeMap, of, type Observable } from 'rxjs';

/** All the handlers of one pattern. */
export interface Handlers {
  /** One of them has `@Idempotent()`. */
  isProtected: boolean;
  isSeveral: boolean;
  /** Calls them, and gives what Nest's server expects. */
  invoke(): Promise<unknown>;
}

export type Consume<Context> = (context: Context, handlers: Handlers) => unknown;

interface Handler {
  (data: unknown, context: never): Promise<unknown>;
  /** The next handler of the same event. */
  next?: Handler;
  extras?: object;
}

interface Server {
  /** RabbitMQ's server with nothing to acknowledge. */
  noAck?: boolean;
  getHandlers(): Map<unknown, Handler>;
  listen: (this: Server, ...args: unknown[]) => unknown;
}

const EXTRAS = 'microservices:pattern_extras';
const PROTECTED = Symbol('protected');

const wrapped = new WeakSet<Server>();

const isProtected = (handler?: Handler): boolean =>
  handler !== undefined && (PROTECTED in (handler.extras ?? {}) || isProtected(handler.next));

/**
 * Flags a handler as protected in its pattern's `extras`, the only metadata of a method that Nest passes to a
 * server.
 */
export function markProtected(method: object): void {
  Reflect.defineMetadata(EXTRAS, { ...Reflect.getMetadata(EXTRAS, method), [PROTECTED]: true }, method);
}

/**
 * Passes a server's messages through `consume`, if it acknowledges messages and has a protected handler. Only the
 * server knows whether it acknowledges, and when all the handlers of one event have ended. A handler's context
 * says neither.
 */
export function wrapServer<Context>(server: { prototype: object }, consume: Consume<Context>): void {
  const prototype = server.prototype as Server;
  const { listen } = prototype;
  prototype.listen = function (...args) {
    const handlers = this.getHandlers();
    if (!this.noAck && !wrapped.has(this) && [...handlers.values()].some(isProtected)) {
      wrapped.add(this);
      for (const [pattern, handler] of handlers) {
        const facts = { isProtected: isProtected(handler), isSeveral: handler.next !== undefined };
        const consumer = (data: unknown, context: never) =>
          consume(context, { ...facts, invoke: () => handler(data, context) });
        handlers.set(pattern, Object.assign(consumer, handler) as Handler);
      }
    }
    return listen.apply(this, args);
  };
}

/** Calls the handlers, and gives a stream that ends when they have. */
export function streamOf(handlers: Handlers): Observable<unknown> {
  return from(handlers.invoke()).pipe(mergeMap((result) => (isObservable(result) ? result : of(result))));
}
