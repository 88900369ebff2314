import { AsyncResource } from 'node:async_hooks';
import type { EntityManager } from 'typeorm';
import { noHandleIn, noStepsIn, type IdempotencyError } from '../errors.js';
import type { Execution } from '../execution.js';
import type { CommitWrite, CommitWriter } from '../store/records.js';
import { outsideTransaction } from '../transaction/hooks.js';
import { currentScope } from '../transaction/scope.js';
import { traceLink } from '../tracing.js';
import type { Attempt } from './attempt.js';
import { inputStep, stepsAround } from './step-journal.js';
import { Steps } from './steps.js';

/** One call of the handler. An attempt has several if an interceptor retries. */
export class Run implements Execution {
  readonly ownership = this.host.ownership;
  readonly id = this.ownership.id;
  readonly attempt = this.ownership.attempt;
  readonly key = this.ownership.key;
  readonly writes: CommitWrite[] = [];
  /** The transaction that a transactional handler's work joins. Other handlers have none. */
  readonly joined =
    this.ownership.policy.mode === 'transactional'
      ? this.host.context.transactions.create(this.host)
      : undefined;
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

  constructor(private readonly host: Attempt) {
    host.context.pending.enter(this);
  }

  get tx(): EntityManager {
    if (!this.joined) throw noHandleIn(this.ownership.policy.handler);
    return this.joined.handle as EntityManager;
  }

  get scope(): string {
    return this.ownership.scope.toString();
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
    const journal = this.host.openJournal();
    journal.recoverables.add(name);
    const around = steps.enclosingNames();
    const execution = Object.assign(Object.create(this) as Run, {
      release: () => this.release(),
      onCommit() {
        throw new Error(
          `${name} may run with no response to commit with. Use execution.transaction in place of onCommit`,
        );
      },
    });
    const call = async () => {
      if (around.length > 0) journal.note(stepsAround(name), ['inside', around]);
      if (this.recovers !== name)
        await context.recoveries.add({ ...ownership, name: Buffer.from(name), link: traceLink() });
      // All of an input is kept, since it is not on its way to a caller.
      const values = context.codec.values.keeping([]);
      return method(execution, await steps.step(inputStep(name), () => input, { values }));
    };
    // The recoverer stores the result itself, after the call has given up its slot in the backlog.
    return steps.step(name, call, { skipFlush: this.recovers === name });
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
    if (this.joined) throw noStepsIn(this.ownership.policy.handler);
    return (this.steps ??= new Steps(this.host, this.recovers === undefined ? 'handler' : 'recovery'));
  }
}
