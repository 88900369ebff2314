import { ForbiddenException } from '@nestjs/common';
import type { RouteSettings } from '../../options.js';
import { CALL_ARGUMENT } from '../handler-arguments.js';
import type { Route } from '../route.js';
import type { MessageCall } from './message-call.js';

/** `IdempotencyGuard` is a protected handler's last guard, and holds the settings of its app's routes. */
type Guard = { routes?: { settings: Map<Route, RouteSettings | undefined> } };

interface GuardsConsumer {
  tryActivate(guards: Guard[], args: unknown[], ...rest: unknown[]): Promise<boolean>;
}

/**
 * Tells each call that `creator` builds if a guard has refused it. Guards run before interceptors, and Nest's exception
 * filter drops the status, so nothing else can tell a refusal from an outage.
 */
export function watchGuards(creator: object, route: Route): void {
  const { guardsConsumer } = creator as { guardsConsumer: GuardsConsumer };
  const tryActivate: GuardsConsumer['tryActivate'] = async (guards, args, ...rest) => {
    const refused = (error: unknown) =>
      (args[CALL_ARGUMENT] as MessageCall).guardRefused(error, guards.at(-1)?.routes?.settings.get(route));
    try {
      if (await guardsConsumer.tryActivate(guards, args, ...rest)) return true;
      refused(new ForbiddenException());
      return false;
    } catch (error) {
      refused(error);
      throw error;
    }
  };
  Object.assign(creator, { guardsConsumer: { tryActivate } });
}
