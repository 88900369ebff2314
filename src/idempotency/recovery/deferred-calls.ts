import { isPromise } from 'node:util/types';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Log } from '../../shared/mysql/database.js';
import { orderedUuid, uuidFromBytes } from '../../shared/mysql/uuid.js';
import { outsideRequests } from '../../shared/outside-requests.js';
import type { RecordCodec } from '../codec/record-codec.js';
import type { StepValues } from '../codec/step-value.js';
import type { LifecycleContext } from '../core/context.js';
import { NO_SCOPE } from '../store/records.js';
import type { DueCall } from '../store/recovery-store.js';
import { traceLink } from '../tracing.js';
import { outsideTransaction } from '../transaction/hooks.js';
import { currentScope, inScope } from '../transaction/scope.js';
import type { Transaction } from '../transaction/transaction.js';
import type { Runner, SavedMethod } from './runner.js';

/** The calls of a transaction are saved by one statement, which must fit MySQL's packet in hexadecimal. */
const MAX_BYTES = 4 * 1024 * 1024;
const ROW_BYTES = 200;

/** Each module has its own log, and a transaction has that of its module. */
const byLog = new WeakMap<Log, DeferredCalls>();

/** The id of the running deferred call, which is the same on every try. Undefined if the call was not deferred. */
export function deferredId(): string | undefined {
  return currentScope()?.deferredId;
}

/** What a call of a `@Deferred` method does. */
export function callOrDefer(name: string, method: (...args: unknown[]) => unknown, args: unknown[]): unknown {
  const transaction = currentScope()?.transaction;
  // A method that a deferred call uses must not send that call's id as its own.
  const call = () =>
    deferredId() ? inScope({ deferredId: undefined }, () => method(...args)) : method(...args);
  if (!transaction?.governsWork) return call();
  if (transaction.isOpen) byLog.get(transaction.log)!.save(transaction, name, args);
  else if (transaction.committing)
    return transaction.committing.then(() =>
      transaction.outcome === 'committed' ? outsideTransaction(call) : undefined,
    );
  return Promise.resolve();
}

export async function runDeferred(codec: RecordCodec, call: DueCall, method: SavedMethod): Promise<'done'> {
  const [entry] = codec.readSteps(call, call.input ?? null).entries.values();
  const args = codec.decodeResult(entry) as unknown[];
  await inScope({ deferredId: uuidFromBytes(call.executionId) }, async () => {
    const result = await method.call(args);
    // An Observable, such as that of `HttpService` or `ClientProxy`, may send nothing until it is subscribed to.
    if (isObservable(result)) await lastValueFrom(result, { defaultValue: undefined });
  });
  return 'done';
}

/** Saves the deferred calls of a transaction as its last write, and starts them when it has committed. */
export class DeferredCalls {
  private readonly unsaved = new WeakMap<Transaction, { calls: Set<DueCall>; bytes: number }>();
  /** The calls that were saved with a lease for this instance. Any instance's poll takes the others. */
  private readonly claimed = new WeakSet<DueCall>();
  private readonly values = refusingCode(this.context.codec.values.keeping([]));

  constructor(
    private readonly context: LifecycleContext,
    private readonly runner: Runner,
  ) {
    byLog.set(context.log, this);
  }

  save(transaction: Transaction, name: string, args: unknown[]): void {
    const { runner } = this;
    if (runner.methods && runner.methods.get(name)?.kind !== 'Deferred')
      throw new Error(
        `@Deferred("${name}") is not on a provider that the app had at boot, so nothing could call it later`,
      );
    const unsaved = this.unsavedIn(transaction);
    const id = orderedUuid();
    const identity = { scope: NO_SCOPE, key: id, executionId: id, name: Buffer.from(name) };
    let input: Buffer;
    try {
      input = this.context.codec.encodeStep(identity, name, this.values.encode(args));
      if (unsaved.bytes + input.length > MAX_BYTES)
        throw new RangeError(`one transaction may defer ${MAX_BYTES} bytes in all`);
    } catch (cause) {
      throw new Error(`The arguments of @Deferred("${name}") cannot be saved: ${(cause as Error).message}`, {
        cause,
      });
    }
    const call: DueCall = { ...identity, input, link: traceLink(), state: 'pending', tries: 0, cutOffs: 0 };
    unsaved.calls.add(call);
    unsaved.bytes += input.length + ROW_BYTES;
    // If the outcome is in doubt, the row decides: where it exists, a poll finds it once its lease has ended.
    transaction.onOutcome((outcome) => {
      unsaved.calls.delete(call);
      unsaved.bytes -= input.length + ROW_BYTES;
      if (outcome === 'committed' && this.claimed.has(call))
        void outsideRequests(() => runner.start(call, true));
    });
  }

  private unsavedIn(transaction: Transaction) {
    let unsaved = this.unsaved.get(transaction);
    if (unsaved) return unsaved;
    this.unsaved.set(transaction, (unsaved = { calls: new Set(), bytes: 0 }));
    transaction.lastWrites.push(async (session) => {
      const { recoveries, settings } = this.context;
      const calls = [...unsaved.calls];
      for (const call of calls.slice(0, Math.max(0, this.runner.room))) this.claimed.add(call);
      const dueInMs = (call: DueCall) => (this.claimed.has(call) ? settings.leaseMs : 0);
      if (calls.length > 0) await session.write(recoveries.insertion(calls, dueInMs));
    });
    return unsaved;
  }
}

/** A step's result may drop these. An argument that was dropped would fail its call only after the commit. */
function refusingCode(values: StepValues): StepValues {
  const strict = Object.create(values) as StepValues;
  strict.encode = (value, ...rest) => {
    if (typeof value === 'function' || typeof value === 'symbol' || isPromise(value))
      throw new TypeError(`it holds a ${isPromise(value) ? 'promise' : typeof value}`);
    return values.encode.call(strict, value, ...rest);
  };
  return strict;
}
