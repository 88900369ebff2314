import type { ExecutionContext } from '@nestjs/common';
import type { EncryptionKey } from '../shared/encryption/sealer.js';

/** The platform's request, with whatever guards and middleware have added to it, or a message's data. */
// oxlint-disable-next-line typescript/no-explicit-any
export type AnyRequest = any;

export type Scope = string | number | bigint;
export type Key = string | number | bigint | Buffer;

type Selector<T> = (
  request: AnyRequest,
  context: ExecutionContext,
) => T | null | undefined | Promise<T | null | undefined>;

/** What a module sets for all routes, and a route may set for itself. */
export interface KeyOptions {
  /** The account that a key belongs to. A request for which it gives nothing is refused. */
  scope?: Selector<Scope>;
  /** Whether a call without a key is refused. If not, it runs unprotected. Default: true. */
  required?: boolean;
  /** Takes the key from the request, such as a webhook's event id, in place of the header. */
  key?: Selector<Key>;
  /** What a retry must repeat, in place of the body and its files. Method, path and query still count. */
  payload?: Selector<unknown>;
  /** How long a record lasts. Default: 30 days. */
  retentionMs?: number;
  /** How long a duplicate waits for the first call to end before it gets a 409. Default: 0. */
  waitMs?: number;
  /** Whether a JSON object body carries a top-level `replayed`. Default: true. */
  replayedField?: boolean;
  /** The largest response that is stored. Default: 1 MiB. */
  maxResponseBytes?: number;
}

export interface IdempotentOptions extends KeyOptions {
  /** The handler may run again after a crash or a 5xx, with the results of its finished steps. */
  resumable?: boolean;
}

export interface IdempotencyOptions extends KeyOptions {
  scope: NonNullable<KeyOptions['scope']>;
  /** How long a dead process keeps its keys. It is renewed while a handler runs. Default: 15 s. */
  leaseMs?: number;
  /** How many keys one process runs at once. Past it, new keys get a 503. Default: 2,048. */
  maxInFlight?: number;
  /** Whether to create and update the tables at boot. Default: true. */
  migrate?: boolean;
  /** Default: `onceover_`. */
  tablePrefix?: string;
  /** Encrypts responses, steps and cached results. The first key encrypts, and every key decrypts. */
  encryptionKeys?: readonly EncryptionKey[];
}

type Resolved<Options> = Required<Omit<Options, 'key' | 'payload'>> & Pick<KeyOptions, 'key' | 'payload'>;

export type Settings = Resolved<IdempotencyOptions>;
export type RouteSettings = Resolved<IdempotentOptions>;

const DAY_MS = 24 * 60 * 60 * 1000;
const MIB = 1024 * 1024;

export const DEFAULT_TABLE_PREFIX = 'onceover_';

const RANGES = {
  retentionMs: [1, 36_500 * DAY_MS],
  waitMs: [0, 600_000],
  leaseMs: [100, DAY_MS],
  maxInFlight: [1, 1_000_000],
  // In hexadecimal, this much still fits the 16 MiB packet that MariaDB allows by default.
  maxResponseBytes: [1, 7 * MIB],
} as const;

/** `where` names the module or the route in the error. */
export function checkOptions(options: Partial<IdempotencyOptions> & IdempotentOptions, where: string): void {
  for (const [name, [least, most]] of Object.entries(RANGES)) {
    const value = options[name as keyof typeof RANGES];
    if (value !== undefined && !(typeof value === 'number' && value >= least && value <= most)) {
      throw new RangeError(`${where}: ${name} must be a number from ${least} to ${most}`);
    }
  }
  for (const name of ['scope', 'key', 'payload'] as const) {
    if (options[name] !== undefined && typeof options[name] !== 'function')
      throw new TypeError(`${where}: ${name} must be a function of the request`);
  }
  for (const name of ['required', 'resumable', 'replayedField', 'migrate'] as const) {
    if (options[name] !== undefined && typeof options[name] !== 'boolean')
      throw new TypeError(`${where}: ${name} must be true or false`);
  }
  if (options.tablePrefix !== undefined && !/^\w{1,48}$/.test(options.tablePrefix)) {
    throw new RangeError(`${where}: tablePrefix must be 1 to 48 letters, digits or underscores`);
  }
}

/** Unlike a spread, an option that is present but undefined keeps its default. */
export function withDefaults<T extends object>(defaults: T, options: Partial<T>): T {
  return {
    ...defaults,
    ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
  };
}

export function resolveSettings(options: IdempotencyOptions): Settings {
  if (options?.scope === undefined) {
    throw new TypeError('IdempotencyModule: scope is required, such as (request) => request.user.accountId');
  }
  checkOptions(options, 'IdempotencyModule');
  return withDefaults<Settings>(
    {
      scope: options.scope,
      retentionMs: 30 * DAY_MS,
      required: true,
      waitMs: 0,
      replayedField: true,
      maxResponseBytes: MIB,
      leaseMs: 15_000,
      maxInFlight: 2048,
      migrate: true,
      tablePrefix: DEFAULT_TABLE_PREFIX,
      encryptionKeys: [],
    },
    options,
  );
}

export function routeSettings(settings: Settings, options: IdempotentOptions): RouteSettings {
  return withDefaults<RouteSettings>({ ...settings, resumable: false }, options);
}
