import type { EntityManager } from 'typeorm';
import { IdempotencyError } from '../errors.js';
import type { Execution } from '../execution.js';
import type { CommitWrite, CommitWriter } from '../store/records.js';
import type { Attempt } from './attempt.js';

/** One call of the handler. An attempt has several if an interceptor retries. */
export class Run implements Execution {
  readonly id: string;
  readonly attempt: number;
  readonly key: Buffer;
  readonly writes: CommitWrite[] = [];
  state: 'running' | 'returned' | 'threw' = 'running';
  error: unknown;
  /** The pipes have passed. */
  started = false;
  released = false;
  /** An outer interceptor, such as a timeout, has stopped waiting for the handler. */
  interrupted = false;

  constructor(private readonly parent: Attempt) {
    ({ id: this.id, attempt: this.attempt, key: this.key } = parent.ownership);
    parent.context.pending.enter();
  }

  step<T>(name: string, fn: () => T | Promise<T>): Promise<T> {
    return this.parent.openSteps().step(name, fn);
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    return this.parent.openSteps().transaction(name, fn);
  }

  onCommit(writer: CommitWriter<never>, item?: unknown): void {
    this.assertOpen();
    // Without an item, the function is one request's write, even if many requests pass the same one.
    this.writes.push({ writer: item === undefined ? (manager) => writer(manager, []) : writer, item });
  }

  release(): void {
    this.released = true;
  }

  /** Runs the pipes and the handler. */
  within<T>(work: () => T): T {
    return work();
  }

  /** Call just before the handler. It throws if the caller has had an answer already, such as a timeout. */
  start(): void {
    this.assertOpen();
    this.started = true;
  }

  returned(): void {
    this.end('returned');
  }

  async threw(error: unknown): Promise<void> {
    this.error = error;
    this.end('threw');
  }

  interrupt(): void {
    if (this.state === 'running') this.interrupted = true;
  }

  private end(state: 'returned' | 'threw'): void {
    if (this.state !== 'running') return;
    this.state = state;
    this.parent.context.pending.leave();
  }

  private assertOpen(): void {
    if (this.parent.ended) throw new IdempotencyError('idempotency_lease_lost');
  }
}
