import type { EntityManager } from 'typeorm';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { IdempotencyError } from '../errors.js';
import type { SavedStep } from '../store/records.js';
import type { LifecycleContext } from './context.js';
import type { Lease } from './leases.js';
import type { RecordIdentity } from '../codec/record-codec.js';

const MAX_STEP_BYTES = 4 * 1024 * 1024;

/** The steps of one attempt. */
export class Steps {
  started = false;
  /** Names that are saved or under way in this attempt. A name whose function threw may be used again. */
  private readonly used = new Set<string>();
  private bytes = 0;
  private readonly unsaved: SavedStep[] = [];
  /** Once a save is in doubt or the key is lost, no later step can be trusted to run once. */
  private failure?: IdempotencyError;
  private closed = false;

  constructor(
    private readonly context: LifecycleContext,
    private readonly record: Lease & RecordIdentity,
    private readonly earlier: ReadonlyMap<string, unknown>,
    private readonly loseLease: () => IdempotencyError,
  ) {}

  get anySaved(): boolean {
    return this.used.size > 0;
  }

  close(): void {
    this.closed = true;
  }

  step<T>(name: string, fn: () => T | Promise<T>): Promise<T> {
    return this.run(name, async (toStep) => {
      const step = await toStep(fn);
      try {
        return await this.context.attempts.saveStep(step);
      } catch (error) {
        if (error instanceof DatabaseUnavailableError) this.unsaved.push(step);
        throw error;
      }
    });
  }

  /** Saves the results that an outage refused, so that the next attempt need not pay for them again. */
  async saveLate(): Promise<void> {
    await Promise.all(this.unsaved.map((step) => this.context.attempts.saveStep(step)));
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    return this.run(name, (toStep) =>
      this.context.attempts.saveTransaction((manager) => toStep(() => fn(manager))),
    );
  }

  private async run<T>(
    name: string,
    save: (toStep: (fn: () => unknown) => Promise<SavedStep>) => Promise<boolean>,
  ): Promise<T> {
    if (this.failure) throw this.failure;
    if (this.closed) throw new IdempotencyError('idempotency_lease_lost');
    if (this.used.has(name))
      throw new Error(`The step "${name}" has already run. Each step needs its own name.`);
    this.used.add(name);
    this.started = true;
    if (this.earlier.has(name)) return this.earlier.get(name) as T;

    const { leases } = this.context;
    const { scope, key, owner } = this.record;
    let value: unknown;
    let returned = false;
    try {
      const owned =
        (leases.isFresh(this.record) || (await leases.renew([this.record]))) &&
        (await save(async (fn) => {
          const result = await fn();
          returned = true;
          const encoded = this.encode(name, result);
          value = encoded.value;
          return { scope, key, owner, frame: encoded.frame };
        }));
      if (!owned) throw (this.failure = this.loseLease());
      return value as T;
    } catch (error) {
      if (!returned) this.used.delete(name);
      if (error instanceof DatabaseUnavailableError) {
        throw (this.failure = new IdempotencyError('idempotency_commit_failed'));
      }
      throw error;
    }
  }

  private encode(name: string, result: unknown): { frame: Buffer; value: unknown } {
    try {
      const encoded = this.context.codec.encodeStep(this.record, name, result);
      this.bytes += encoded.frame.length;
      if (this.bytes > MAX_STEP_BYTES) throw new RangeError(`steps may save ${MAX_STEP_BYTES} bytes in all`);
      return encoded;
    } catch (error) {
      throw new Error(`The result of the step "${name}" cannot be saved: ${(error as Error).message}`, {
        cause: error,
      });
    }
  }
}
