import type { MessageHandler } from '@nestjs/microservices';
import { from, isObservable, mergeMap, of, type MonoTypeOperatorFunction } from 'rxjs';

/**
 * A transport's hook, which runs before the handlers of a message. `isProtected` says that one of them has
 * `@Idempotent()`. It may return an operator, which is applied to a stream that ends when they all have.
 */
export type Consume<Context> = (
  context: Context,
  handlers: { isProtected: boolean; isSeveral: boolean },
) => MonoTypeOperatorFunction<unknown> | undefined;

interface Server {
  /** RabbitMQ's server with nothing to acknowledge. */
  noAck?: boolean;
  getHandlers(): Map<unknown, MessageHandler>;
  listen: (this: Server, ...args: unknown[]) => unknown;
}

const EXTRAS = 'microservices:pattern_extras';
const PROTECTED = Symbol('protected');

const wrapped = new WeakSet<Server>();

const asStream = (result: unknown) => (isObservable(result) ? result : of(result));

/** `next` is the next handler of the same event. */
const isProtected = (handler?: MessageHandler): boolean =>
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
        const consumer = (data: unknown, context: Context) => {
          const operator = consume(context, facts);
          const result: Promise<unknown> = handler(data, context);
          return operator ? from(result).pipe(mergeMap(asStream), operator) : result;
        };
        handlers.set(pattern, Object.assign(consumer, handler));
      }
    }
    return listen.apply(this, args);
  };
}
