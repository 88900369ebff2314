import type { ExecutionContext } from '@nestjs/common';
import type { EncryptionKey } from '../shared/encryption/sealer.js';
import { DAY_MS } from '../shared/time.js';
import type { SavedClass } from './codec/step-value.js';
import type { IdempotencyErrorCode } from './errors.js';

/** The platform's request, with whatever guards and middleware have added to it, or a message's data. */
// oxlint-disable-next-line typescript/no-explicit-any
export type AnyRequest = any;

export type Scope = string | number | bigint;
export type Key = string | number | bigint | Buffer;

/** From the weakest to the strictest. */
export const ISOLATIONS = ['READ UNCOMMITTED', 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'] as const;
export type Isolation = (typeof ISOLATIONS)[number];

type Selector<T> = (
  request: AnyRequest,
  context: ExecutionContext,
) => T | null | undefined | Promise<T | null | undefined>;

/** An event that will not be handled. */
export interface DeadLetter {
  /** `Controller.method`. */
  handler: string;
  /** The code of our refusal, or `handler_failed`. */
  reason: IdempotencyErrorCode | 'handler_failed';
  /** The error, as the app's filters left it. */
  error: unknown;
  data: AnyRequest;
  /** What `@Ctx()` gives, such as a `KafkaContext`. */
  context: AnyRequest;
}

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
  /** Gets each event that is given up. The broker is told only once it has resolved. */
  onDeadLetter?: (letter: DeadLetter) => unknown;
  /** The statuses by which the handler says that it did nothing, so that the key is free. Default: none. */
  releaseOn?: readonly number[];
  /** A label that helps an operator recognise the request, such as an order number. Its first 191 bytes are kept. */
  describe?: Selector<string | number>;
  /** Cuts off an attempt that runs for longer, as if its process had died. Default: no limit. */
  maxRunMs?: number;
  /** The isolation level of the handler's transactions, from their first statement to their last. */
  isolation?: Isolation;
  /**
   * Refuses a transaction that, after its first write, sends bytes to another system or wakes another request.
   * Default: true when `NODE_ENV` is `test`.
   */
  strictTransactions?: boolean;
}

export interface IdempotentOptions extends KeyOptions {
  /** The handler may run again after a crash or a 5xx, with the results of its finished steps. */
  resumable?: boolean;
  /** The handler's work on the app's DataSource is one transaction, which commits with its response: exactly once. */
  transactional?: boolean;
  /** For an event handler: the name under which its records are kept. Default: `Class.method`. */
  name?: string;
}

export interface IdempotencyOptions extends KeyOptions {
  scope: NonNullable<KeyOptions['scope']>;
  /** For an app without TypeORM: `mysql://user:password@host:3306/database`. */
  url?: string;
  /**
   * Opens a transaction of the app's own ORM, in place of joining TypeORM's work. It gives `work` the handle, and a
   * function that runs a statement of ours on that handle and gives the number of rows that it changed.
   */
  transaction?: (
    work: (tx: AnyRequest, run: (text: string) => PromiseLike<number | bigint | undefined>) => Promise<void>,
  ) => PromiseLike<unknown>;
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
  /** Refuses records and cached results that were stored without encryption. Default: false. */
  requireEncryption?: boolean;
  /** The app's own classes that steps and results may hold, such as a `Decimal`. */
  classes?: readonly SavedClass[];
  /** Whether SIGTERM and SIGINT wait for running handlers in an app that does not handle them. Default: true. */
  handleSignals?: boolean;
  /** Whether this process reports and recovers unfinished keys, and sweeps expired ones. Turn it off in scripts. Default: true. */
  watch?: boolean;
}

export type Mode = 'plain' | 'resumable' | 'transactional';

type Unset =
  'key' | 'payload' | 'describe' | 'maxRunMs' | 'onDeadLetter' | 'isolation' | 'url' | 'transaction';
type Resolved<Options> = Required<Omit<Options, Unset>> & Pick<Options, Unset & keyof Options>;

export type Settings = Resolved<IdempotencyOptions>;

export interface RouteSettings extends Resolved<KeyOptions> {
  /** `Controller.method`. */
  handler: string;
  mode: Mode;
  leaseMs: number;
}

/** The settings that the core needs to run a key. */
export type Policy = Pick<
  RouteSettings,
  | 'handler'
  | 'mode'
  | 'releaseOn'
  | 'leaseMs'
  | 'retentionMs'
  | 'maxRunMs'
  | 'isolation'
  | 'strictTransactions'
>;

const MIB = 1024 * 1024;

export const DEFAULT_TABLE_PREFIX = 'onceover_';

/** Returns nothing for a valid value, and otherwise a description of what is expected. */
type Rule = (value: unknown) => string | undefined;

const must =
  (what: string, test: (value: unknown) => boolean): Rule =>
  (value) =>
    test(value) ? undefined : what;

const numberIn = (least: number, most: number) =>
  must(
    `a number from ${least} to ${most}`,
    (value) => typeof value === 'number' && value >= least && value <= most,
  );
const listOf = (what: string, test: (item: unknown) => boolean) =>
  must(what, (value) => Array.isArray(value) && value.every(test));
const SELECTOR = must('a function of the request', (value) => typeof value === 'function');
const FLAG = must('true or false', (value) => typeof value === 'boolean');

const KEY_RULES: Record<keyof KeyOptions, Rule> = {
  scope: SELECTOR,
  required: FLAG,
  key: SELECTOR,
  payload: SELECTOR,
  describe: SELECTOR,
  maxRunMs: numberIn(1, 24 * DAY_MS),
  retentionMs: numberIn(1, 36_500 * DAY_MS),
  waitMs: numberIn(0, 600_000),
  replayedField: FLAG,
  isolation: must(`one of ${ISOLATIONS.join(', ')}`, (value) => ISOLATIONS.includes(value as Isolation)),
  strictTransactions: FLAG,
  // In hexadecimal, this much still fits the 16 MiB packet that MariaDB allows by default.
  maxResponseBytes: numberIn(1, 7 * MIB),
  onDeadLetter: must('a function', (value) => typeof value === 'function'),
  releaseOn: listOf(
    'a list of statuses from 400 to 599',
    (status) => Number.isInteger(status) && !numberIn(400, 599)(status),
  ),
};

const ROUTE_RULES: Record<keyof IdempotentOptions, Rule> = {
  ...KEY_RULES,
  resumable: FLAG,
  transactional: FLAG,
  name: must('text that is not empty', (value) => typeof value === 'string' && value !== ''),
};

const MODULE_RULES: Record<keyof IdempotencyOptions, Rule> = {
  ...KEY_RULES,
  url: must('text', (value) => typeof value === 'string'),
  transaction: must('a function', (value) => typeof value === 'function'),
  leaseMs: numberIn(100, DAY_MS),
  maxInFlight: numberIn(1, 1_000_000),
  migrate: FLAG,
  handleSignals: FLAG,
  watch: FLAG,
  tablePrefix: must(
    '1 to 48 letters, digits or underscores',
    (value) => typeof value === 'string' && /^\w{1,48}$/.test(value),
  ),
  encryptionKeys: must('a list of keys', Array.isArray),
  requireEncryption: FLAG,
  classes: listOf('a list of { type, name, save, restore }', (item) => {
    const { type, name, save, restore } = Object(item) as Record<string, unknown>;
    return typeof name === 'string' && [type, save, restore].every((part) => typeof part === 'function');
  }),
};

/** `where` names the module or the route in the error. */
export function refuseUnknown(options: object, known: readonly string[], where: string): void {
  for (const name of Object.keys(options)) {
    if (!known.includes(name))
      throw new TypeError(`${where}: there is no option "${name}". It takes ${known.join(', ')}`);
  }
}

function check(options: object, rules: Record<string, Rule>, where: string): void {
  refuseUnknown(options, Object.keys(rules), where);
  for (const [name, value] of Object.entries(options)) {
    const expected = value !== undefined && rules[name]!(value);
    if (expected) throw new TypeError(`${where}: ${name} must be ${expected}`);
  }
}

export function checkModuleOptions(options: Partial<IdempotencyOptions>, where: string): void {
  check(options, MODULE_RULES, where);
}

export function checkRouteOptions(options: IdempotentOptions, where: string): void {
  check(options, ROUTE_RULES, where);
  if (options.resumable && options.transactional)
    throw new TypeError(`${where}: a handler is resumable or transactional, not both`);
}

/** Unlike a spread, an option that is present but undefined keeps its default. */
function withDefaults<T extends object>(defaults: T, options: Partial<T>): T {
  return {
    ...defaults,
    ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
  };
}

export function resolveSettings(options: IdempotencyOptions): Settings {
  if (options?.scope === undefined) {
    throw new TypeError('IdempotencyModule: scope is required, such as (request) => request.user.accountId');
  }
  checkModuleOptions(options, 'IdempotencyModule');
  return withDefaults<Settings>(
    {
      scope: options.scope,
      retentionMs: 30 * DAY_MS,
      required: true,
      waitMs: 0,
      replayedField: true,
      strictTransactions: process.env.NODE_ENV === 'test',
      maxResponseBytes: MIB,
      leaseMs: 15_000,
      maxInFlight: 2048,
      migrate: true,
      handleSignals: true,
      watch: true,
      tablePrefix: DEFAULT_TABLE_PREFIX,
      encryptionKeys: [],
      requireEncryption: false,
      releaseOn: [],
      classes: [],
    },
    options,
  );
}

/** A method's options over its class's. The mode that it chooses replaces the class's. */
export function mergeOptions(outer: IdempotentOptions, inner: IdempotentOptions = {}): IdempotentOptions {
  const choosesMode = inner.resumable || inner.transactional;
  return withDefaults(choosesMode ? { ...outer, resumable: false, transactional: false } : outer, inner);
}

export function routeSettings(
  settings: Settings,
  options: IdempotentOptions,
  handler: string,
): RouteSettings {
  const mode = options.transactional ? 'transactional' : options.resumable ? 'resumable' : 'plain';
  if (mode === 'transactional' && settings.url !== undefined && !settings.transaction)
    throw new Error(
      `${handler} is transactional, which beside url needs the transaction option, or the app's TypeORM DataSource`,
    );
  if (settings.transaction && (options.isolation ?? settings.isolation))
    throw new Error(
      `${handler} names isolation, but with the transaction option the app chooses the level there`,
    );
  return withDefaults<RouteSettings>({ ...settings, handler, mode }, options);
}
