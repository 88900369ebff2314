import { isUtf8 } from 'node:buffer';
import type { KafkaContext } from '@nestjs/microservices';
import { concatWith, defer, ignoreElements } from 'rxjs';
import { microservices as nest } from '../../optional-packages.js';
import { rawKafkaHeaders } from './kafka-headers.patch.js';
import { HeldOffsets } from './kafka-offsets.patch.js';
import type { Consume } from './server-handlers.patch.js';
import type { CallResult } from '../call/call-result.js';
import { keyHeaderIn, Message } from './message.js';
import type { Disposition } from './disposition.js';

/**
 * How often to ask for a heartbeat. kafkajs sends at most one in each `heartbeatInterval`, however often it is
 * asked.
 */
const HEARTBEAT_MS = 500;

const expectsReply = (headers?: Record<string, unknown>) =>
  headers?.kafka_correlationId && headers.kafka_replyTopic;

/** Nest sends an instance with a `toString` of its own as that text, unless it is a Kafka record. */
function asSent(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || Buffer.isBuffer(value))
    return value;
  const { toString } = value as { toString?: () => string };
  const isText = typeof toString === 'function' && toString !== Object.prototype.toString;
  return isText && !('key' in value || 'value' in value) ? toString.call(value) : value;
}

/** Holds offsets from the start, since an unprotected handler may commit before a protected one has begun. */
export const consumeKafka: Consume<KafkaContext> = (context, handlers) => {
  if (!handlers.isProtected || !handlers.isSeveral) return undefined;
  const offsets = HeldOffsets.of(context);
  offsets.handlerEnters();
  // After a failure the event comes again, so its offsets stay held.
  return concatWith(defer(() => offsets.handlerLeaves(false)).pipe(ignoreElements()));
};

/** kafkajs delivers a message again, and nothing after it, for as long as its handler fails. */
export class KafkaMessage extends Message<KafkaContext> {
  override readonly isEvent = this.hasEventHandler || !expectsReply(this.context.getMessage().headers);
  override readonly isRedeliverable = this.isEvent;
  override readonly retriesFailures = this.isEvent;
  private heartbeats?: NodeJS.Timeout;
  private readonly offsets = HeldOffsets.of(this.context);

  override get position(): string {
    const { context } = this;
    return ` (topic ${context.getTopic()}, partition ${context.getPartition()}, offset ${context.getMessage().offset})`;
  }

  override formerKey(): string | undefined {
    const binary = this.binaryKey();
    const parsed = binary && binary === this.key() && super.keyHeader();
    return typeof parsed === 'string' ? parsed : undefined;
  }

  override open(): KafkaContext {
    const { context } = this;
    // kafkajs sends no heartbeat while a handler runs. An error can be ignored, since its own next heartbeat meets
    // it too.
    const beat = () =>
      void context
        .getHeartbeat()?.()
        .catch(() => undefined);
    this.heartbeats = setInterval(beat, HEARTBEAT_MS).unref();
    this.offsets.handlerEnters();
    return context;
  }

  override asksForRetry(error: unknown): boolean {
    return error instanceof nest.KafkaRetriableException;
  }

  override toStored(result: CallResult): CallResult {
    return this.isEvent ? result : { ...result, values: result.values.map(asSent) };
  }

  override async settle({ kind, result }: Disposition): Promise<CallResult> {
    clearInterval(this.heartbeats);
    const { failure } = result;
    const comesAgain =
      kind === 'retryable' && !!failure && (this.isEvent || this.asksForRetry(failure.error));
    await this.offsets.handlerLeaves(comesAgain);
    // Nest 11 takes an event's stream for a failure if it has no value.
    return this.isEvent && !comesAgain ? { values: [undefined] } : result;
  }

  protected override keyHeader(): unknown {
    return this.binaryKey() ?? super.keyHeader();
  }

  private binaryKey(): Buffer | undefined {
    const raw = keyHeaderIn(rawKafkaHeaders(this.context.getMessage()));
    return Buffer.isBuffer(raw) && !isUtf8(raw) ? raw : undefined;
  }
}
