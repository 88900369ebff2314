import { AsyncResource } from 'node:async_hooks';
import type { EntityManager } from 'typeorm';
import { IdempotencyError, noStepsIn } from '../errors.js';
import type { Execution } from '../execution.js';
import { followAppTransactions } from '../internals/typeorm-joining.js';
import type { CommitWrite, CommitWriter } from '../store/records.js';
import { outsideScope } from '../store/transaction/scope.js';
import type { Transaction } from '../store/transaction/transaction.js';
import type { Policy } from '../options.js';
import type { LifecycleContext } from './context.js';
import type { StepJournal } from './step-journal.js';
import { Steps } from './steps.js';

/** What a run needs of its attempt. */
export interface RunHost {
  readonly context: LifecycleContext;
  readonly ownership: { id: string; attempt: number; scope: Buffer; key: Buffer; policy: Policy };
  readonly ended: boolean;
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
  /** The pipes have passed. */
  started = false;
  released = false;
  /** An outer interceptor, such as a timeout, has stopped waiting for the handler. */
  interrupted = false;
  private discarded = false;
  private steps?: Steps;

  constructor(private readonly host: RunHost) {
    const { context, ownership } = host;
    ({ id: this.id, attempt: this.attempt, key: this.key } = ownership);
    context.pending.enter();
    if (ownership.policy.mode === 'transactional') this.joined = context.transactions.create();
    if (ownership.policy.mode === 'resumable') followAppTransactions(1);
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
    this.assertOpen();
    this.writes.push(
      item === undefined
        ? { writer, context: new AsyncResource('onceover.onCommit') }
        : { writer, item: this.host.context.codec.values.copy(item) },
    );
  }

  release(): void {
    this.released = true;
  }

  /** Runs the pipes and the handler. A key that is used inside another's transaction does not join it. */
  within<T>(work: () => T): T | Promise<T> {
    if (this.joined) return this.joined.start(work);
    return this.host.context.transactions.current() ? outsideScope(work) : work();
  }

  /** Call just before the handler. It throws if the caller has had an answer already, such as a timeout. */
  start(): void {
    this.assertOpen();
    this.started = true;
  }

  returned(): void {
    if (!this.end('returned')) return;
    if (this.discarded) this.joined?.stopJoining();
    else this.joined?.windDown();
  }

  /** Resolves when its writes are rolled back, so that filters and retries find the connection free. */
  async threw(error: unknown): Promise<void> {
    if (!this.end('threw')) return;
    this.error = error;
    this.steps?.handlerThrew(error);
    await this.discard();
  }

  interrupt(): void {
    if (this.state !== 'running') return;
    this.interrupted = true;
    void this.discard();
  }

  /** Rolls back what a transactional handler has written. */
  discard(): Promise<void> | undefined {
    this.discarded = true;
    return this.joined?.rollBack(this.state === 'running');
  }

  private end(state: 'returned' | 'threw'): boolean {
    if (this.state !== 'running') return false;
    this.state = state;
    this.host.context.pending.leave();
    if (this.host.ownership.policy.mode === 'resumable') followAppTransactions(-1);
    return true;
  }

  private openSteps(): Steps {
    if (this.joined) throw noStepsIn(this.host.ownership.policy.handler);
    return (this.steps ??= new Steps(this.host.context, this.host.openJournal()));
  }

  private assertOpen(): void {
    if (this.host.ended) throw new IdempotencyError('idempotency_lease_lost');
  }
}
