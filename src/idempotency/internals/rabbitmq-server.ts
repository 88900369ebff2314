import type { AmqpMessage, Settling } from './rabbitmq-channel.js';

export interface RmqContext {
  getMessage(): AmqpMessage;
  getChannelRef(): Settling & { cancel(consumerTag: string): Promise<unknown> };
}

/** Calls all the handlers of a pattern, through `invoke`. `isProtected` says that one has `@Idempotent()`. */
export type Consume = (context: RmqContext, invoke: () => Promise<unknown>, isProtected: boolean) => unknown;

interface Handler {
  (data: unknown, context: RmqContext): Promise<unknown>;
  /** The next handler of the same event. */
  next?: Handler;
  extras?: object;
}

interface Server {
  noAck: boolean;
  getHandlers(): Map<string, Handler>;
  listen: (this: Server, ...args: unknown[]) => unknown;
}

const EXTRAS = 'microservices:pattern_extras';
const PROTECTED = Symbol('protected');

const wrapped = new WeakSet<object>();

const isProtected = (handler?: Handler): boolean =>
  handler !== undefined && (PROTECTED in (handler.extras ?? {}) || isProtected(handler.next));

/**
 * A handler's context says neither whether its server acknowledges by hand, nor when the other handlers of
 * its event have ended. Only the server knows, so a server with one of `methods` and `noAck: false` passes
 * its messages through `consume`.
 */
export function wrapRabbitmqServer(server: { prototype: object }, methods: object[], consume: Consume): void {
  // The extras are all that a server learns of a method.
  for (const method of methods)
    Reflect.defineMetadata(EXTRAS, { ...Reflect.getMetadata(EXTRAS, method), [PROTECTED]: true }, method);

  const prototype = server.prototype as Server;
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { listen } = prototype;
  prototype.listen = function (...args) {
    const handlers = this.getHandlers();
    if (!this.noAck && !wrapped.has(this) && [...handlers.values()].some(isProtected)) {
      wrapped.add(this);
      for (const [pattern, handler] of handlers) {
        const holds = isProtected(handler);
        const consumer = (data: unknown, context: RmqContext) =>
          consume(context, () => handler(data, context), holds);
        handlers.set(pattern, Object.assign(consumer, handler) as Handler);
      }
    }
    return listen.apply(this, args);
  };
}
