import type { ExecutionContext } from '@nestjs/common';
import { sha256 } from '../../../shared/encryption/sha256.js';
import { MAX_KEY_BYTES } from '../../codec/record-key.js';
import { CALL_ARGUMENT } from '../handler-arguments.js';
import type { Transport } from '../transport.js';
import type { CallExchange } from './call-exchange.js';
import type { CallResult } from './call-result.js';

/** One call of a message handler or a resolver, whose answer is kept back until it has been recorded. */
export class HeldCall {
  exchange?: CallExchange;
  replay?: CallResult;
  answered = false;

  constructor(readonly transport: Transport) {}

  /** The transport's arguments, and this call after them. */
  extend(args: unknown[]): unknown[] {
    return Object.assign([...args], { [CALL_ARGUMENT]: this });
  }

  /**
   * Records `result`, which the app's interceptors and filters have produced, and resolves to what the caller
   * gets.
   */
  async settle(result: CallResult): Promise<CallResult> {
    this.answered = true;
    await this.exchange?.finish(result);
    return this.replay ?? result;
  }
}

export function heldCallOf(context: ExecutionContext): HeldCall {
  const call = context.getArgByIndex<unknown>(CALL_ARGUMENT);
  if (call instanceof HeldCall) return call;
  throw new Error(
    `${context.getClass().name}.${context.getHandler().name} has @Idempotent(), which cannot protect a "${context.getType()}" call here`,
  );
}

/** Derives a key for one part of a call, such as one handler of an event. It is hashed if it would be too long. */
export function subkey(key: Buffer, part: string): Buffer {
  const joined = Buffer.concat([key, Buffer.from(`#${part}`)]);
  return joined.length <= MAX_KEY_BYTES ? joined : Buffer.from(`#${sha256(joined).toString('hex')}`);
}
