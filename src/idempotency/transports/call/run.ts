import type { Engine } from '../../engine.js';
import { asHandlerError } from '../../errors.js';
import type { Execution } from '../../execution.js';
import { Attempt } from '../../core/attempt.js';
import { fingerprint } from '../../codec/fingerprint.js';
import { keyBytes, scopeBytes } from '../../codec/record-key.js';
import {
  checkRouteOptions,
  refuseUnknown,
  routeSettings,
  type IdempotentOptions,
  type Key,
  type Scope,
} from '../../options.js';
import { traceOutcome, traceRefusal } from '../../tracing.js';
import { decodeResult, failed, record, statusOfRun, unwrap, type CallResult } from './call-result.js';

const NAME = 'IdempotencyService.run';
const RUN_OPTIONS = [
  'resumable',
  'transactional',
  'releaseOn',
  'retentionMs',
  'waitMs',
  'maxResponseBytes',
  'maxRunMs',
  'isolation',
  'strictTransactions',
] as const;

export interface RunOptions extends Pick<IdempotentOptions, (typeof RUN_OPTIONS)[number]> {
  scope: Scope;
  key: Key;
  /** What a retry must repeat. The same key with another payload is a conflict. */
  payload?: unknown;
  /** Helps an operator recognise the work. */
  label?: string;
}

export async function run<T>(
  engine: Engine,
  { scope, key, payload, label, ...options }: RunOptions,
  fn: (execution: Execution) => T | Promise<T>,
): Promise<T> {
  refuseUnknown(options, RUN_OPTIONS, NAME);
  checkRouteOptions(options, NAME);
  if (engine.isPassThrough) {
    const execution = engine.unrecordedExecution();
    const result = await fn(execution);
    await execution.commit();
    return result;
  }

  const settings = routeSettings(engine.settings, options, NAME);
  if (settings.mode === 'transactional' && engine.transactions.isInside)
    throw new Error(`${NAME} cannot be transactional inside a transaction, whose rollback would undo it`);
  const { values } = engine.codec;
  const beginning = engine.lifecycle.begin({
    scope: scopeBytes(scope),
    key: keyBytes(key),
    label,
    mayBeNested: true,
    fingerprint: fingerprint(['run', payload]),
    policy: settings,
    waitMs: settings.waitMs,
  });
  beginning.catch(traceRefusal);
  const begun = await beginning;
  traceOutcome(begun instanceof Attempt ? 'executed' : 'replayed');
  if (!(begun instanceof Attempt)) return unwrap(decodeResult(values, begun)) as T;

  const call = begun.newRun();
  const result = await call
    .perform(() => fn(call))
    .then(
      (value): CallResult => ({ values: [value] }),
      (error: unknown) => failed(asHandlerError(error, NAME)),
    );
  const stored = await record(begun, statusOfRun(begun, result), settings, values, () => result);
  // As with a step, the first caller gets the value in its stored form, which is what later callers will get.
  return unwrap(stored && !stored.omitted && !result.failure ? decodeResult(values, stored) : result) as T;
}
