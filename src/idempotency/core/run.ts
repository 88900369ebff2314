import { AsyncResource } from 'node:async_hooks';
import type { EntityManager } from 'typeorm';
import type { RecordIdentity } from '../codec/record-codec.js';
import { noHandleIn, noStepsIn, type IdempotencyError } from '../errors.js';
import type { Execution } from '../execution.js';
import type { Policy } from '../options.js';
import type { CommitWrite, CommitWriter } from '../store/records.js';
import { outsideTransaction } from '../transaction/hooks.js';
import { currentScope } from '../transaction/scope.js';
import { traceLink } from '../tracing.js';
import type { Transaction, TransactionOwner } from '../transaction/transaction.js';
import type { LifecycleContext } from './context.js';
import { inputStep, type StepJournal } from './step-journal.js';
import { Steps } from './steps.js';

/** What a run needs of its attempt. */
export interface RunHost extends TransactionOwner {
  readonly context: LifecycleContext;
  readonly ownership: RecordIdentity & { id: string; attempt: number; policy: Policy; isKeyless?: boolean };
  /** Throws if nothing more may be done under this attempt. */
  assertOpen(): void;
  openJournal(): StepJournal;
}

/** One call of the handler. An attempt has several if an interceptor retries. */
export class Run implements Execution {
  readonly id: string;
  readonly attempt: number;
  readonly key: Buffer;
  readonly writes: CommitWrite[] = [];
  /** What a transactional handler's work joins. */
  readonly joined?: Transaction;
  state: 'running' | 'returned' | 'threw' = 'running';
  error: unknown;
  /** `error` is that of a step, and every later attempt would get it too. */
  threwFinalError = false;
  /** The name of the `@Recoverable` call that this run is a recovery of. */
  recovers?: string;
  /** The pipes have passed. */
  started = false;
  released = false;
  /** An outer interceptor, such as a timeout, has stopped waiting for the handler. */
  interrupted = false;
  /** Answers the caller in place of a handler that has been cut off. */
  onCutOff?: (error: IdempotencyError) => void;
  private steps?: Steps;

  constructor(private readonly host: RunHost) {
    const { context, ownership } = host;
    ({ id: this.id, attempt: this.attempt, key: this.key } = ownership);
    context.pending.enter(this);
    if (ownership.policy.mode === 'transactional') this.joined = context.transactions.create(host);
  }

  get ownership() {
    return this.host.ownership;
  }

  get tx(): EntityManager {
    if (!this.joined) throw noHandleIn(this.ownership.policy.handler);
    return this.joined.handle as EntityManager;
  }

  get scope(): string {
    return this.host.ownership.scope.toString();
  }

  async step<T>(name: string, fn: () => T | Promise<T>): Promise<T> {
    return this.openSteps().step(name, fn);
  }

  async transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    return this.openSteps().transaction(name, fn);
  }

  onCommit(writer: CommitWriter<never>, item?: unknown): void {
    this.host.assertOpen();
    this.writes.push(
      item === undefined
        ? { writer, context: new AsyncResource('onceover.onCommit') }
        : { writer, item: this.host.context.codec.values.copy(item) },
    );
  }

  release(): void {
    this.released = true;
  }

  /** Calls a `@Recoverable` method as a step, once its input is saved and other instances can find it. */
  async recoverable<T>(
    name: string,
    input: unknown[],
    method: (execution: Execution, input: unknown[]) => T,
  ): Promise<T> {
    const { context, ownership } = this.host;
    if (ownership.policy.mode !== 'resumable')
      throw new Error(
        `${name} is @Recoverable(), so ${ownership.policy.handler}, which calls it, must be resumable`,
      );
    const steps = this.openSteps();
    this.host.openJournal().recoverables.add(name);
    const execution = Object.assign(Object.create(this) as Run, {
      release: () => this.release(),
      onCommit() {
        throw new Error(
          `${name} may run with no response to commit with. Use execution.transaction in place of onCommit`,
        );
      },
    });
    const call = async () => {
      if (this.recovers !== name)
        await context.recoveries.add({ ...ownership, name: Buffer.from(name), link: traceLink() });
      // All of an input is kept, since it is not on its way to a caller.
      const values = context.codec.values.keeping([]);
      return method(execution, await steps.step(inputStep(name), () => input, values));
    };
    return steps.step(name, call);
  }

  saveFailure(name: string, error: unknown): void {
    this.openSteps().saveFailure(name, error);
  }

  /** Runs a function that has no pipes, to its end or until it is cut off. */
  perform<T>(work: () => T | Promise<T>): Promise<T> {
    const running = async () => {
      try {
        this.start();
        const result = await this.within(work);
        this.returned();
        return result;
      } catch (error) {
        await this.threw(error);
        throw error;
      }
    };
    return new Promise((resolve, reject) => {
      this.onCutOff = reject;
      running().then(resolve, reject);
    });
  }

  /** The handler goes on, since nothing can stop it, but nothing waits for it and nothing that it writes here counts. */
  cutOff(error: IdempotencyError): void {
    if (this.state !== 'running') return;
    this.interrupt();
    this.host.context.pending.leave(this);
    this.onCutOff?.(error);
  }

  /** Runs the pipes and the handler. A key that is used inside another's transaction does not join it. */
  within<T>(work: () => T): T | Promise<T> {
    return this.host.context.pending.callHandler(this, () => {
      if (this.joined) return this.joined.runHandler(work);
      return currentScope()?.transaction ? outsideTransaction(work) : work();
    });
  }

  /** Call just before the handler. It throws if the caller has had an answer already, such as a timeout. */
  start(): void {
    this.host.assertOpen();
    this.started = true;
  }

  returned(): void {
    if (this.end('returned') && this.joined) this.joined.isWindingDown = true;
  }

  /** Resolves when its writes are rolled back, so that filters and retries find the connection free. */
  async threw(error: unknown): Promise<void> {
    if (!this.end('threw')) return;
    this.error = error;
    this.threwFinalError = this.steps?.handlerThrew(error) ?? false;
    await this.discard();
  }

  interrupt(): void {
    if (this.state !== 'running') return;
    this.interrupted = true;
    void this.discard();
  }

  /** Rolls back what a transactional handler has written. */
  discard(): Promise<void> | undefined {
    return this.joined?.rollBack();
  }

  private end(state: 'returned' | 'threw'): boolean {
    if (this.state !== 'running') return false;
    this.state = state;
    this.host.context.pending.leave(this);
    return true;
  }

  private openSteps(): Steps {
    if (this.joined) throw noStepsIn(this.host.ownership.policy.handler);
    const root = this.recovers === undefined ? 'handler' : 'recovery';
    return (this.steps ??= new Steps(this.host.context, this.host.openJournal(), this.host, root));
  }
}
