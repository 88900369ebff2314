import { AsyncResource } from 'node:async_hooks';
import { Observable, type Subscriber } from 'rxjs';

/**
 * An Observable whose work runs in the async context in which it was made. Nest 11 subscribes to an interceptor's
 * Observable in another context, where the transaction that an outer interceptor has opened cannot be seen.
 */
export function boundObservable(subscribe: (subscriber: Subscriber<unknown>) => void): Observable<unknown> {
  const context = new AsyncResource('onceover.intercept');
  return new Observable((subscriber) => context.runInAsyncScope(subscribe, undefined, subscriber));
}
