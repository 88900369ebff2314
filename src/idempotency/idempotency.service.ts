import { Injectable } from '@nestjs/common';
import { run, type RunOptions } from './transports/call/run.js';
import { Engine } from './engine.js';
import type { Execution } from './execution.js';
import type { IdempotencyEvents, IdempotencyListener } from './core/events.js';
import type { KeyAddress, KeyDetails, KeyPage, KeyQuery, ResolvedResponse } from './core/key-details.js';
import { Operator } from './core/operator.js';

/** Protection for any function, events, and the tools of an operator. */
@Injectable()
export class IdempotencyService {
  private readonly operator: Operator;

  constructor(private readonly engine: Engine) {
    this.operator = new Operator(engine);
  }

  /** Runs `fn` at most once for a key, as a queue job or a cron tick needs. A repeat gets its result or its error. */
  run<T>(options: RunOptions, fn: (execution: Execution) => T | Promise<T>): Promise<T> {
    return run(this.engine, options, fn);
  }

  /** Returns a function that removes the listener. */
  on<Name extends keyof IdempotencyEvents>(name: Name, listener: IdempotencyListener<Name>): () => void {
    return this.engine.events.on(name, listener);
  }

  inspect(address: KeyAddress): Promise<KeyDetails | undefined> {
    return this.operator.inspect(address);
  }

  /** Like `inspect`, for up to 1,000 keys in one statement. The answers come in the order asked. */
  inspectMany(addresses: readonly KeyAddress[]): Promise<(KeyDetails | undefined)[]> {
    return this.operator.inspectMany(addresses);
  }

  /** A page of the keys that have not expired, in key order. */
  list(query: KeyQuery = {}): Promise<KeyPage> {
    return this.operator.list(query, false);
  }

  /** A page of the keys whose handler was cut off and cannot resume. */
  listUnknown(query: KeyQuery = {}): Promise<KeyPage> {
    return this.operator.list(query, true);
  }

  /** Says that an unfinished key did nothing, so a retry runs. False if it is running, finished or absent. */
  free(address: KeyAddress): Promise<boolean> {
    return this.operator.free(address);
  }

  /** Records the response of an unfinished key, for retries to replay. False as for `free`. */
  resolve(address: KeyAddress, response: ResolvedResponse): Promise<boolean> {
    return this.operator.resolve(address, response);
  }

  /** Removes a key's response, steps and fingerprint. It stays spent. False if it is running or absent. */
  erase(address: KeyAddress): Promise<boolean> {
    return this.operator.erase(address);
  }
}
