import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { Catalog, type Product } from '../catalog/index.js';
import type { CallListener, OpenRoute, SentCall } from './open-route.js';
import { isFault, type Answer } from './outcome.js';

interface Question {
  identifier: string;
  fresh: boolean;
}

/** The result of a check. Callers that shared a vendor call get the same object: do not change it. */
interface Outcome {
  answer: Answer;
  /** Who answered, or was asked last. */
  vendor: string;
  /** The account that began the vendor call. */
  askedBy: number;
}

/** Checks an identifier on the first of a product's routes that takes it. */
@Injectable()
export class VendorRouter implements OnApplicationShutdown {
  private readonly running = new Map<string, Promise<Outcome>>();

  constructor(private readonly catalog: Catalog) {}

  /** Whether some route would take the check now. It reserves nothing, so `check` can still end `unsent`. */
  isAvailable(product: Product, question: Question, accountId: number): boolean {
    if (product.deadlineMs === 0 || this.running.has(callName(product, question, accountId))) return true;
    return product.routes.some((route, index, { length }) => {
      const prechecked = route.precheck(question.identifier);
      if (!prechecked) return route.isUsable(question.identifier, accountId);
      return index === length - 1 || !isPassedOn(prechecked);
    });
  }

  /** Never rejects. A new vendor call waits in its account's queue, and is added to `sent`. */
  check(
    product: Product,
    question: Question,
    accountId: number,
    key: string,
    sent: SentCall[],
  ): Promise<Outcome> {
    const name = callName(product, question, accountId);
    if (!this.running.has(name)) {
      const ask = (route: OpenRoute) => route.check(question.identifier, key, accountId, sent);
      const outcome = tryInOrder(product, ask).then(([answer, route]) => {
        this.running.delete(name);
        return { answer, vendor: nameOf(route, product.routes), askedBy: accountId };
      });
      this.running.set(name, outcome);
    }
    return this.running.get(name)!;
  }

  health() {
    return this.catalog.products.flatMap(({ routes }) => routes.map((route, index) => route.health(index)));
  }

  /**
   * Sets the listener that is called after each try of a route, once however many checks share that try. It must not
   * throw.
   */
  onCall(listener: CallListener): void {
    for (const { routes } of this.catalog.products) for (const route of routes) route.onCall = listener;
  }

  /** Waits for running checks, which may have been paid for, and then drops all connections. */
  async onApplicationShutdown(): Promise<void> {
    await Promise.all(this.running.values());
    await Promise.all(this.catalog.products.flatMap(({ routes }) => routes.map((route) => route.close())));
  }
}

/** Concurrent checks under one name share a vendor call. Accounts share one only if they share the cache too. */
function callName({ id, sharedCache }: Product, { identifier, fresh }: Question, accountId: number): string {
  return `${id} ${sharedCache && !fresh ? '' : accountId} ${identifier}`;
}

function isPassedOn(answer: Answer): boolean {
  return answer.status === 'unsent' || 'uncovered' in answer;
}

/** Resolves to the answer that counts, and the route that gave it. */
async function tryInOrder(
  { routes, failOverOnAnyFault }: Product,
  ask: (route: OpenRoute) => Promise<Answer>,
): Promise<[Answer, OpenRoute]> {
  let fault: [Answer, OpenRoute] | undefined;
  let answer!: Answer;
  for (const route of routes) {
    answer = await ask(route);
    if (isPassedOn(answer)) continue;
    if (!failOverOnAnyFault || !isFault(answer)) return [answer, route];
    fault = [answer, route];
  }
  // A refusal of this one identifier, such as a country that our account lacks, is not worth a retry.
  if (answer.status === 'unsent' && answer.impact === 'none') answer = { ...answer, status: 'failed' };
  // After a fault a vendor may have been paid, so the check must not end as `unsent`.
  return fault ?? [answer, routes.at(-1)!];
}

/** The vendor's name, with the route's place if the product has that vendor twice. */
function nameOf(route: OpenRoute, routes: readonly OpenRoute[]): string {
  const isRepeated = routes.some((other) => other !== route && other.vendor === route.vendor);
  return isRepeated ? `${route.vendor} (route ${routes.indexOf(route) + 1})` : route.vendor;
}
