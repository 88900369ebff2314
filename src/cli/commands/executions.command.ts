import { InvalidArgumentError, type Command } from 'commander';
import type { KeyAddress, KeyDetails, KeyFilter, ResolvedResponse } from '../../index.js';
import { DAY_MS } from '../../shared/time.js';
import type { AppKeys } from '../app-keys.js';
import { parsedBy, subcommand, wholeNumber } from '../arguments.js';
import { describeDeferred, describeList, describeOne, summaryOf, viewOf } from '../execution-view.js';
import { counted, print, type OutputOptions } from '../output.js';

const NEED_A_PERSON: KeyFilter[] = ['unknown', 'abandoned', 'resumable', 'recovered', 'failed'];
const STATES: KeyFilter[] = [...NEED_A_PERSON, 'running', 'completed'];
const UNITS_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: DAY_MS };

/** Each key of a page is read with its response. */
const PAGE_KEYS = 200;

const MAX_DEFERRED = 1000;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

const FORCE = ['--force', 'go ahead though the handler is running; it may still act elsewhere'] as const;

interface Options extends OutputOptions {
  tablePrefix: string;
}

interface ListOptions extends Options {
  state?: KeyFilter[];
  olderThan?: number;
  scope?: string;
  limit: number;
  cursor?: string;
}

interface KeyOptions extends Options {
  hex?: true;
  force?: true;
}

interface ResolveOptions extends KeyOptions {
  status: number;
  body?: string;
  header?: Record<string, string | string[]>;
}

export function registerExecutions(program: Command): void {
  const executions = program
    .command('executions')
    .description("See and settle the idempotency keys in any app's DATABASE_URL");
  const command = (name: string, description: string) =>
    subcommand(executions, name, description).option(
      '--table-prefix <prefix>',
      "the module's tablePrefix",
      'onceover_',
    );
  const keyCommand = (name: string, description: string) =>
    command(name, description)
      .argument('<scope>', 'the account that the key belongs to')
      .argument('<key>', 'as "executions list" shows it')
      .option('--hex', "the key's bytes are given in hexadecimal");

  command('list', 'List the keys and deferred calls that may need a person')
    .option('--state <states>', `some of ${STATES.join(', ')} (default: all but the last two)`, addStates)
    .option('--older-than <age>', 'first used at least this long ago, such as 10m', parsedBy(parseAge))
    .option('--scope <scope>', "only this account's keys")
    .option('--limit <count>', 'the most keys to list', wholeNumber(1, 1_000_000), 1000)
    .option('--cursor <cursor>', 'go on from where the last list stopped')
    .action(list);

  keyCommand('show', 'Show a key with its steps and its stored response').action(
    onKey(async (_keys, details, options) => print(options, viewOf(details), describeOne)),
  );

  keyCommand('free', 'Forget an unfinished key or a stored error, so that a retry runs from the start')
    .option(...FORCE)
    .action(onKey(free));

  keyCommand('resolve', 'Store the response of an unfinished key, for retries to replay')
    .requiredOption('--status <status>', 'its HTTP status', wholeNumber(200, 599))
    .option('--body <text>', 'JSON, unless a content-type header says otherwise')
    .option('--header <header>', '"name: value", once for each', addHeader)
    .option(...FORCE)
    .action(onKey(resolve));

  keyCommand('cut-off', 'Take a running key from its handler, as if its process had died').action(
    onKey(cutOff),
  );

  const deferredCommand = (name: string, description: string, method: 'retryDeferred' | 'dropDeferred') =>
    command(name, description)
      .argument('<call>', 'the id of a deferred call, or a name for all of its abandoned calls')
      .action((call: string, options: Options) =>
        withKeys(options, async ({ idempotency }) => {
          const calls = await idempotency[method](UUID.test(call) ? { id: call } : { name: call });
          if (calls === 0) throw new Error('Nothing was changed: no abandoned call has that id or name.');
          print(options, { calls }, () => [`Done, for ${counted(calls, 'call')}.`]);
        }),
      );
  deferredCommand('retry', 'Give abandoned deferred calls a new set of tries', 'retryDeferred');
  deferredCommand('drop', 'Delete deferred calls, so that they never run', 'dropDeferred');
}

/** Nest loads only now, so `--help` is quick. */
async function withKeys({ tablePrefix }: Options, work: (keys: AppKeys) => Promise<void>): Promise<void> {
  const { withAppKeys } = await import('../app-keys.js');
  await withAppKeys(tablePrefix, work);
}

function onKey<Chosen extends KeyOptions>(
  work: (keys: AppKeys, details: KeyDetails, options: Chosen) => Promise<void>,
) {
  return (scope: string, key: string, options: Chosen) => {
    if (options.hex && !/^([\da-f]{2})+$/i.test(key))
      throw new Error('With --hex, the key must be pairs of hexadecimal digits.');
    const address = { scope, key: options.hex ? Buffer.from(key, 'hex') : key };
    return withKeys(options, async (keys) => work(keys, await find(keys, address), options));
  };
}

async function find({ idempotency }: AppKeys, address: KeyAddress): Promise<KeyDetails> {
  const details = await idempotency.inspect(address);
  if (details) return details;
  throw new Error('There is no such key in that scope, or it has expired. Both are compared byte for byte.');
}

function list(options: ListOptions): Promise<void> {
  const { state = NEED_A_PERSON, olderThan: olderThanMs, scope } = options;
  return withKeys(options, async ({ idempotency }) => {
    const executions: ReturnType<typeof summaryOf>[] = [];
    let { cursor } = options;
    do {
      const limit = Math.min(PAGE_KEYS, options.limit - executions.length);
      const page = await idempotency.list({ state, olderThanMs, scope, cursor, limit });
      executions.push(...page.keys.map(summaryOf));
      cursor = page.cursor;
    } while (cursor && executions.length < options.limit);
    const wantsDeferred = state.includes('abandoned') && scope === undefined && options.cursor === undefined;
    const calls = (wantsDeferred ? await idempotency.listDeferred({ limit: MAX_DEFERRED }) : []).filter(
      ({ createdAt }) => !olderThanMs || createdAt.getTime() <= Date.now() - olderThanMs,
    );
    const deferred = calls.map(({ createdAt, ...call }) => ({ ...call, created_at: createdAt }));
    print(options, { executions, deferred, cursor: cursor ?? null }, () => [
      ...describeList(executions),
      ...describeDeferred(calls),
      deferred.length === MAX_DEFERRED && `Only the oldest ${MAX_DEFERRED} deferred calls are shown.`,
      executions.length === 0 && `No key is ${state.join(' or ')}.`,
      executions.some(({ unreadable }) => unreadable) &&
        "Some records cannot be read. Set ENCRYPTION_KEYS to the app's keys.",
      cursor !== undefined && `There may be more: add --cursor=${cursor}`,
    ]);
  });
}

async function free(keys: AppKeys, details: KeyDetails, options: KeyOptions): Promise<void> {
  if (!(await keys.idempotency.free(details, { force: options.force }))) {
    throw await refusal(keys, details, ({ response, unreadable }) => {
      if (unreadable) return "its response cannot be read. Set ENCRYPTION_KEYS to the app's keys.";
      if (response?.omitted === 'erased') return 'its response was erased, and the key stays spent.';
      return `it has a stored ${response?.status}, and only a stored error can be freed.`;
    });
  }
  const freed = summaryOf(details);
  print(options, { freed }, () => [
    'Freed. A retry runs the handler from the start, under a new execution id.',
    freed.saved_steps.length > 0 && `It will repeat these steps: ${freed.saved_steps.join(', ')}`,
  ]);
}

async function resolve(keys: AppKeys, details: KeyDetails, options: ResolveOptions): Promise<void> {
  const { force } = options;
  const response = responseOf(options);
  if (!force) await keys.requireSameEncryption();
  if (!(await keys.idempotency.resolve(details, response, { force })))
    throw await refusal(keys, details, () => 'it has a stored response already, which never changes.');
  print(options, { resolved: summaryOf(await find(keys, details)) }, () => [
    `Resolved. A retry gets this ${response.status}.`,
  ]);
}

async function cutOff(keys: AppKeys, details: KeyDetails, options: KeyOptions): Promise<void> {
  const isDone = await keys.idempotency.cutOff(details);
  const after = summaryOf(await find(keys, details));
  if (!isDone)
    throw new Error(`Nothing was changed: that attempt is not running. The key is ${after.state}.`);
  print(options, { cut_off: after }, () => [
    `Cut off. The key is ${after.state}. Its handler can store nothing more, but may still act elsewhere.`,
  ]);
}

/** Says why a key could not be settled, from the record as it is now. */
async function refusal(
  keys: AppKeys,
  address: KeyAddress,
  whyCompleted: (details: KeyDetails) => string,
): Promise<Error> {
  const details = await find(keys, address);
  let reason = 'the key changed meanwhile. Look at it again.';
  if (details.state === 'completed') reason = whyCompleted(details);
  if (details.state === 'running')
    reason = `its owner${details.instance ? `, ${details.instance},` : ''} is alive and holds the lease. Wait, or add --force.`;
  return new Error(`Nothing was changed: ${reason}`);
}

/** The body is stored as it was typed, since parsing it would round large numbers. */
function responseOf({ status, body, header: headers = {} }: ResolveOptions): ResolvedResponse {
  if (body !== undefined && !('content-type' in headers)) {
    try {
      JSON.parse(body);
    } catch {
      throw new Error('--body is not JSON. For other text, add --header "content-type: text/plain".');
    }
    headers['content-type'] = 'application/json; charset=utf-8';
  }
  return { status, headers, body: Buffer.from(body ?? '') };
}

function addStates(text: string, earlier: KeyFilter[] = []): KeyFilter[] {
  const states = text.split(',').map((name) => name.trim().toLowerCase() as KeyFilter);
  if (states.every((state) => STATES.includes(state))) return [...earlier, ...states];
  throw new InvalidArgumentError(`must be some of ${STATES.join(', ')}`);
}

function parseAge(text: string): number {
  const [, count, unit] = /^(\d{1,4}(?:\.\d+)?) ?([smhd])$/.exec(text.trim()) ?? [];
  if (!unit) throw new Error('must be a number under 10000 and a unit: 30s, 10m, 2h or 7d');
  return Math.round(Number(count) * UNITS_MS[unit]!);
}

function addHeader(text: string, earlier: ResolveOptions['header'] = {}) {
  const [, typedName, value = ''] = /^([^:\s]+):\s*(.*)$/.exec(text.trim()) ?? [];
  if (!typedName) throw new InvalidArgumentError('must look like "name: value"');
  const name = typedName.toLowerCase();
  return { ...earlier, [name]: Object.hasOwn(earlier, name) ? [earlier[name]!, value].flat() : value };
}
