import { isUtf8 } from 'node:buffer';
import { rawKafkaHeaders } from '../../internals/kafka-headers.js';
import type { CallResult } from '../call/call-result.js';
import { keyHeaderIn, Message } from './message.js';
import { nest } from './nest.js';
import type { Outcome } from './outcome.js';
import { overriding } from './overriding.js';

export interface KafkaContext {
  getMessage(): { topic: string; partition: number; offset: string; headers?: Record<string, unknown> };
  getConsumer(): { commitOffsets(offsets: unknown): Promise<void> };
  getHeartbeat(): (() => Promise<void>) | undefined;
}

/** kafkajs sends at most one for each `heartbeatInterval`, however often it is asked. */
const HEARTBEAT_MS = 500;

/** Nest sends an instance with a `toString` of its own as that text, unless it is a Kafka record. */
function asSent(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || Buffer.isBuffer(value))
    return value;
  const { toString } = value as { toString?: () => string };
  const isText = typeof toString === 'function' && toString !== Object.prototype.toString;
  return isText && !('key' in value || 'value' in value) ? toString.call(value) : value;
}

/** kafkajs delivers a message again, and nothing after it, for as long as its handler fails. */
export class KafkaMessage extends Message<KafkaContext> {
  private heartbeats?: NodeJS.Timeout;
  /** What the app has asked to commit, until the message is settled. */
  private offsets?: unknown[] = [];

  override get isEvent(): boolean {
    const { headers } = this.context.getMessage();
    return super.isEvent || !headers?.kafka_correlationId || !headers.kafka_replyTopic;
  }

  override get isRedeliverable(): boolean {
    return this.isEvent;
  }

  override get position(): string {
    const { topic, partition, offset } = this.context.getMessage();
    return ` (topic ${topic}, partition ${partition}, offset ${offset})`;
  }

  override formerKey(): string | undefined {
    const binary = this.binaryKey();
    const parsed = binary && binary === this.key() && super.keyHeader();
    return typeof parsed === 'string' ? parsed : undefined;
  }

  override open(): KafkaContext {
    const { context } = this;
    // kafkajs sends none while a handler runs. It finds a failure again with its own next heartbeat.
    const beat = () =>
      void context
        .getHeartbeat()?.()
        .catch(() => undefined);
    this.heartbeats = setInterval(beat, HEARTBEAT_MS).unref();
    const commitOffsets = async (offsets: unknown) => {
      if (this.offsets) this.offsets.push(offsets);
      else await context.getConsumer().commitOffsets(offsets);
    };
    return overriding(context, { getConsumer: () => overriding(context.getConsumer(), { commitOffsets }) });
  }

  override asksForRetry(error: unknown): boolean {
    return error instanceof nest.KafkaRetriableException;
  }

  override toStored(result: CallResult): CallResult {
    return this.isEvent ? result : { ...result, values: result.values.map(asSent) };
  }

  override async settle({ kind, result }: Outcome): Promise<CallResult> {
    clearInterval(this.heartbeats);
    const offsets = this.offsets ?? [];
    this.offsets = undefined;
    const { failure } = result;
    if (kind === 'retryable' && failure && (this.isEvent || this.asksForRetry(failure.error))) return result;
    for (const each of offsets) await this.context.getConsumer().commitOffsets(each);
    // Nest 11 takes an event's stream for a failure if it has no value.
    return this.isEvent ? { values: [undefined] } : result;
  }

  protected override keyHeader(): unknown {
    return this.binaryKey() ?? super.keyHeader();
  }

  private binaryKey(): Buffer | undefined {
    const raw = keyHeaderIn(rawKafkaHeaders(this.context.getMessage()));
    return Buffer.isBuffer(raw) && !isUtf8(raw) ? raw : undefined;
  }
}
