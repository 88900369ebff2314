import type { INestApplicationContext } from '@nestjs/common';
import { Attempt } from '../core/attempt.js';
import type { LifecycleContext } from '../core/context.js';
import { Engine } from '../engine.js';
import { IdempotencyError } from '../errors.js';
import { refuseUnknown } from '../options.js';

export interface CommitFault {
  /** The commit succeeds, but the caller is not told so. Default: the commit is rolled back. */
  answerLost?: boolean;
}

/** By app, the fault that is still to come. */
export const commitFaults = new WeakMap<LifecycleContext, CommitFault>();

/** Makes the app's next successful call end in 500 `idempotency_commit_failed`, so that a test can retry it. */
export function failNextCommit(app: Pick<INestApplicationContext, 'get'>, fault: CommitFault = {}): void {
  refuseUnknown(fault, ['answerLost'], 'failNextCommit');
  const engine = app.get<unknown>(Engine, { strict: false });
  if (!(engine instanceof Engine)) throw new Error('failNextCommit needs MySQL, and not PassThroughEngine');
  commitFaults.set(engine, fault);
  Attempt.prototype.finish = finishWithFault;
}

// oxlint-disable-next-line typescript/unbound-method
const { finish } = Attempt.prototype;

/** Every transport ends an attempt through `finish`. It is replaced from here, so that production has no such hook. */
const finishWithFault: typeof finish = async function (this: Attempt, status, ...rest) {
  const { context, run } = this;
  const fault = commitFaults.get(context);
  if (!fault || !run || run.released || status >= 400) return finish.call(this, status, ...rest);
  commitFaults.delete(context);
  // As the last write of the transaction, it makes MySQL roll back all those of the app.
  if (!fault.answerLost) run.writes.push({ writer: () => Promise.reject(new Error('failNextCommit')) });
  await finish.call(this, status, ...rest);
  throw new IdempotencyError('idempotency_commit_failed');
};
