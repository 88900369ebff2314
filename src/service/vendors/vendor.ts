import { MustBe, WholeNumber } from '../catalog/index.js';
import type { Answer } from './outcome.js';

export type Env = Readonly<Record<string, string | undefined>>;

/** A vendor that takes a timeout is given this much less than ours, so that a slow check is a free unknown. */
export const VENDOR_MARGIN_MS = 3000;

/** A route as the products file gives it, apart from its `vendor`. Each vendor extends this with its own fields. */
export abstract class Route {
  /** Connects to nothing yet. Throws if a setting that it needs is missing or wrong. */
  abstract open(env: Env): Adapter;
}

/** The limits of a route that leaves the process. Each vendor overrides the defaults that do not suit it. */
export abstract class RemoteRoute extends Route {
  @WholeNumber(1, 300_000)
  timeout_ms = 10_000;

  @WholeNumber(1, 10_000)
  concurrency = 50;

  @WholeNumber(0, 100_000)
  queue = 1000;

  @WholeNumber(1, 1_000_000)
  breaker_failures = 5;

  @WholeNumber(1, 3_600_000)
  breaker_cooldown_ms = 5000;
}

export abstract class HttpRoute extends RemoteRoute {
  @MustBe('an http:// or https:// URL with no user name or password', isHttpUrl)
  url!: string;
}

/** The part of a route that asks another machine. */
export interface Remote {
  readonly limits: RemoteRoute;
  /** Splits the route into bulkheads, each with its own cap and breaker. Must give few distinct names. */
  bulkheadOf?(identifier: string): string;
  /** Resolves within `limits.timeout_ms`. */
  ask(identifier: string, product: string, idempotencyKey: string): Promise<Answer>;
  close(): Promise<void>;
}

/** A vendor, set up for one route. `precheck` answers without a call where it can, and `remote` asks otherwise. */
export type Adapter =
  | { precheck(identifier: string): Answer; remote?: undefined }
  | { precheck?(identifier: string): Answer | undefined; remote: Remote };

function isHttpUrl(value: unknown): boolean {
  if (typeof value !== 'string' || !URL.canParse(value)) return false;
  const { protocol, username, password } = new URL(value);
  return /^https?:$/.test(protocol) && !username && !password;
}

export function readSecret(env: Env, name: string): string {
  const secret = env[name]?.trim();
  if (!secret) throw new Error(`set ${name} in the environment`);
  if (!/^[!-~]+$/.test(secret)) throw new Error(`${name} must be ASCII with no spaces or line breaks`);
  return secret;
}
