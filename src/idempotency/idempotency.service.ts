import { Injectable } from '@nestjs/common';
import type { IdempotencyEvents, IdempotencyListener } from './core/events.js';
import { Engine } from './engine.js';
import type { Execution } from './execution.js';
import { DeferredOperator } from './operator/deferred-operator.js';
import type {
  DeferredCall,
  DeferredQuery,
  DeferredSelection,
  KeyAddress,
  KeyDetails,
  KeyPage,
  KeyQuery,
  KeyStats,
  ResolvedResponse,
  SettleOptions,
} from './operator/key-details.js';
import { KeyReader } from './operator/key-reader.js';
import { Operator } from './operator/operator.js';
import { run, type RunOptions } from './transports/call/run.js';

/** Protection for any function, events, and the tools of an operator. */
@Injectable()
export class IdempotencyService {
  private readonly reader: KeyReader;
  private readonly operator: Operator;
  private readonly deferred: DeferredOperator;

  constructor(private readonly engine: Engine) {
    this.reader = new KeyReader(engine);
    this.operator = new Operator(engine, this.reader);
    this.deferred = new DeferredOperator(engine);
  }

  /** True from the start of a shutdown, for a readiness check. */
  get isShuttingDown(): boolean {
    return this.engine.pending.isStopping;
  }

  /** Runs `fn` at most once for a key, as a queue job or a cron tick needs. A repeat gets its result or its error. */
  run<T>(options: RunOptions, fn: (execution: Execution) => T | Promise<T>): Promise<T> {
    return run(this.engine, options, fn);
  }

  /** Returns a function that removes the listener. */
  on<Name extends keyof IdempotencyEvents>(name: Name, listener: IdempotencyListener<Name>): () => void {
    return this.engine.events.on(name, listener);
  }

  async inspect(address: KeyAddress): Promise<KeyDetails | undefined> {
    return (await this.reader.inspectMany([address]))[0];
  }

  /** Like `inspect`, for up to 1,000 keys in one statement. The answers come in the order asked. */
  inspectMany(addresses: readonly KeyAddress[]): Promise<(KeyDetails | undefined)[]> {
    return this.reader.inspectMany(addresses);
  }

  /** A page of the keys that have not expired, in key order. A filter reads the whole table, in short ranges. */
  list(query: KeyQuery = {}): Promise<KeyPage> {
    return this.reader.list(query);
  }

  /** A page of the keys whose handler was cut off and cannot resume. */
  listUnknown(query: KeyQuery = {}): Promise<KeyPage> {
    return this.reader.list({ ...query, state: 'unknown' });
  }

  /** Covers all instances. It counts up to 100,000 unfinished keys, and as many failed ones and deferred calls. */
  stats(): Promise<KeyStats> {
    return this.reader.stats();
  }

  /** A page of the deferred calls that need a person, oldest first. */
  listDeferred(query: DeferredQuery = {}): Promise<DeferredCall[]> {
    return this.deferred.list(query);
  }

  /** Gives abandoned calls a new set of tries, under the same ids. Resolves to their number. */
  retryDeferred(which: DeferredSelection): Promise<number> {
    return this.deferred.retry(which);
  }

  /** Deletes deferred calls for good. Resolves to their number. */
  dropDeferred(which: DeferredSelection): Promise<number> {
    return this.deferred.drop(which);
  }

  /**
   * Deletes an unfinished key, or one with a stored error, so that a retry runs. Resolves to false for any other
   * key, and, without `force`, for a key whose owner is alive or whose work was recovered.
   */
  free(address: KeyAddress, options: SettleOptions = {}): Promise<boolean> {
    return this.operator.free(address, options);
  }

  /** Takes a running key from its handler, as if its process had died. False if it is not running. */
  cutOff(address: KeyAddress): Promise<boolean> {
    return this.operator.cutOff(address);
  }

  /**
   * Records the response of an unfinished key, for retries to replay. False for any other, and without `force`
   * for a key whose owner is alive.
   */
  resolve(address: KeyAddress, response: ResolvedResponse, options: SettleOptions = {}): Promise<boolean> {
    return this.operator.resolve(address, response, options);
  }

  /**
   * Removes a key's response, steps, label and fingerprint. A retry then gets a 410. False if the key is running
   * or absent.
   */
  erase(address: KeyAddress): Promise<boolean> {
    return this.operator.erase(address);
  }
}
