import type { Catalog, Product } from '../catalog/index.js';
import {
  OpenRoute,
  type RouteAnswer,
  type RouteHealth,
  type SentCall,
  type VendorCall,
} from './open-route.js';
import { isFault, type Answer, type Outcome } from './outcome.js';
import type { Env } from './vendor.js';

/** Checks an identifier on the first of a product's routes that takes it. */
export class VendorRouter {
  private readonly routes = new Map<string, OpenRoute[]>();
  /** By product, group and identifier. */
  private readonly running = new Map<string, Promise<Outcome>>();
  private readonly listeners: ((call: VendorCall) => void)[] = [];

  constructor(catalog: Catalog, env: Env) {
    for (const { id, routes } of catalog.products) {
      const opened = routes.map((route) => new OpenRoute(id, route, env, (call) => this.report(call)));
      this.routes.set(id, opened);
    }
  }

  /** Whether some route would take the check now. It reserves nothing, so `check` can still end `unsent`. */
  isAvailable(product: Product, identifier: string, group = '', account = group): boolean {
    const routes = this.routesOf(product);
    if (this.running.has(`${product.id} ${group} ${identifier}`)) return true;
    return routes.some((route, index) => {
      const isLast = index === routes.length - 1;
      if (isLast && !route.isRemote) return true;
      const prechecked = route.precheck(identifier);
      return prechecked ? isLast || prechecked.status !== 'unknown' : route.isUsable(identifier, account);
    });
  }

  /** Whether every route is a built-in check: free, and harmless to repeat. It may still wait for DNS. */
  isLocal(product: Product): boolean {
    return this.routesOf(product).every((route) => route.builtIn);
  }

  /** The calls to vendors that one `check` can make at most. */
  possibleCalls(product: Product): Omit<SentCall, 'outcome'>[] {
    const paid = this.routesOf(product).filter((route) => route.isRemote && !route.builtIn);
    return paid.map(({ vendor }) => ({ vendor, product: product.id }));
  }

  /** The longest that `check` can take over all routes, queueing included. */
  deadlineMs(product: Product): number {
    return this.routesOf(product).reduce((sum, route) => sum + route.deadlineMs, 0);
  }

  /**
   * Never rejects. Concurrent checks of one identifier in one `group` share a single vendor call. A new call
   * waits in its `account`'s queue for the vendor, and is added to `sent`.
   */
  check(
    product: Product,
    identifier: string,
    idempotencyKey: string,
    group = '',
    account = group,
    sent: SentCall[] = [],
  ): Promise<Outcome> {
    const routes = this.routesOf(product);
    const name = `${product.id} ${group} ${identifier}`;
    if (!this.running.has(name)) {
      const ask = (route: OpenRoute) => route.check(identifier, idempotencyKey, account, sent);
      const outcome = tryInOrder(product, routes, ask).then(([answer, route]) => {
        this.running.delete(name);
        return toOutcome(answer, product, nameOf(route, routes));
      });
      this.running.set(name, outcome);
    }
    return this.running.get(name)!;
  }

  health(): RouteHealth[] {
    return [...this.routes.values()].flatMap((routes) => routes.map((route, index) => route.health(index)));
  }

  /** Calls `listener` for each try of a route, once however many checks share it. A route that is skipped is not tried. */
  onCall(listener: (call: VendorCall) => void): void {
    this.listeners.push(listener);
  }

  /** Waits for running checks, which may have been paid for, and then drops all connections. */
  async close(): Promise<void> {
    await Promise.all(this.running.values());
    await Promise.all([...this.routes.values()].flat().map((route) => route.close()));
  }

  private routesOf(product: Product): OpenRoute[] {
    const routes = this.routes.get(product.id);
    if (!routes) throw new Error(`${product.id} is not in this router's catalogue`);
    return routes;
  }

  private report(call: VendorCall): void {
    for (const listener of this.listeners) {
      try {
        listener(call);
      } catch {
        // A broken metric must not cost an answer that the vendor has been paid for.
      }
    }
  }
}

/** Resolves to the answer that counts, and the route that gave it. */
async function tryInOrder(
  { failOverOnAnyFault }: Product,
  routes: readonly OpenRoute[],
  ask: (route: OpenRoute) => Promise<RouteAnswer>,
): Promise<[Answer, OpenRoute]> {
  let fault: [Answer, OpenRoute] | undefined;
  let last!: Answer;
  for (const route of routes) {
    const { answer, prechecked } = await ask(route);
    last = answer;
    // A route that does not cover the identifier has sent nothing either.
    if (answer.status === 'unsent' || (prechecked && answer.status === 'unknown')) continue;
    if (!failOverOnAnyFault || !isFault(answer)) return [answer, route];
    fault = [answer, route];
  }
  // After a fault a vendor may have been paid, so the check must not end as `unsent`.
  if (fault) return fault;
  // A refusal of this one identifier, such as a country that our account lacks, is not worth a retry.
  return [
    last.status === 'unsent' && last.impact === 'none' ? { ...last, status: 'failed' } : last,
    routes.at(-1)!,
  ];
}

/** The vendor's name, with the route's place if the product has that vendor twice. */
function nameOf(route: OpenRoute, routes: readonly OpenRoute[]): string {
  const isRepeated = routes.some((other) => other !== route && other.vendor === route.vendor);
  return isRepeated ? `${route.vendor} (route ${routes.indexOf(route) + 1})` : route.vendor;
}

function toOutcome(answer: Answer, product: Product, vendor: string): Outcome {
  if (answer.status !== 'settled') return { status: answer.status, details: answer.details, vendor };
  const { verdict, details, cacheLife } = answer;
  const capMs = { full: Infinity, short: product.shortCacheTtlMs, none: 0 }[cacheLife];
  const cacheTtlMs = Math.min(product.cacheTtlMs[verdict], capMs);
  const short = cacheLife === 'short' || undefined;
  return { status: 'settled', verdict, details, vendor, cacheTtlMs, short };
}
