import type { Engine } from '../../engine.js';
import { asHandlerError } from '../../errors.js';
import type { Execution } from '../../execution.js';
import { Attempt } from '../../core/attempt.js';
import { fingerprint } from '../../codec/fingerprint.js';
import { keyBytes, scopeBytes } from '../../codec/record-key.js';
import { checkOptions, routeSettings, type IdempotentOptions, type Key, type Scope } from '../../options.js';
import { PassThroughEngine } from '../../testing/pass-through-engine.js';
import { CallExchange } from './call-exchange.js';
import { decodeOutcome, resultOf, type Outcome } from './outcome.js';

export interface RunOptions extends Pick<
  IdempotentOptions,
  'resumable' | 'retentionMs' | 'waitMs' | 'maxResponseBytes'
> {
  scope: Scope;
  key: Key;
  /** What a retry must repeat. The same key with another payload is a conflict. */
  payload?: unknown;
}

export async function run<T>(
  engine: Engine,
  { scope, key, payload, ...options }: RunOptions,
  fn: (execution: Execution) => T | Promise<T>,
): Promise<T> {
  checkOptions(options, 'IdempotencyService.run');
  if ((engine as unknown) instanceof PassThroughEngine) {
    const execution = engine.unrecordedExecution();
    const result = await fn(execution);
    await execution.commit();
    return result;
  }

  const { resumable, retentionMs, waitMs, maxResponseBytes } = routeSettings(engine.settings, options);
  const { values } = engine.codec;
  const begun = await engine.lifecycle.begin({
    scope: scopeBytes(scope),
    key: keyBytes(key),
    fingerprint: fingerprint(['run', payload]),
    resumable,
    retentionMs,
    waitMs,
  });
  if (!(begun instanceof Attempt)) return resultOf(decodeOutcome(values, begun)) as T;

  const exchange = new CallExchange(begun, values, maxResponseBytes);
  let outcome: Outcome;
  try {
    exchange.handlerStarts();
    outcome = { values: [await fn(begun)] };
    exchange.handlerEnded('returned');
  } catch (error) {
    outcome = { values: [], failure: { error: asHandlerError(error, 'IdempotencyService.run') } };
    exchange.handlerEnded('threw', error);
  }
  const stored = await exchange.finish(outcome);
  // As with a step, the first caller gets the value that later ones will.
  return resultOf(stored && !outcome.failure ? decodeOutcome(values, stored) : outcome) as T;
}
