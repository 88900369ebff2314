import { isUtf8 } from 'node:buffer';
import { rawKafkaHeaders } from '../../internals/kafka-headers.js';
import type { CallResult } from '../call/call-result.js';
import { keyHeaderIn, Message } from './message.js';
import { nest } from './nest.js';
import type { Disposition } from './disposition.js';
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

/** The offsets that a message's protected handlers have asked to commit, until the last of them has ended. */
interface HeldOffsets {
  offsets: unknown[];
  running: number;
  comesAgain: boolean;
}

const heldOffsets = new WeakMap<KafkaContext, HeldOffsets>();

function heldOffsetsOf(context: KafkaContext): HeldOffsets {
  if (!heldOffsets.has(context)) heldOffsets.set(context, { offsets: [], running: 0, comesAgain: false });
  return heldOffsets.get(context)!;
}

/** kafkajs delivers a message again, and nothing after it, for as long as its handler fails. */
export class KafkaMessage extends Message<KafkaContext> {
  private heartbeats?: NodeJS.Timeout;
  private readonly held = heldOffsetsOf(this.context);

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
    const { context, held } = this;
    // kafkajs sends none while a handler runs. It finds a failure again with its own next heartbeat.
    const beat = () =>
      void context
        .getHeartbeat()?.()
        .catch(() => undefined);
    this.heartbeats = setInterval(beat, HEARTBEAT_MS).unref();
    held.running++;
    const commitOffsets = (offsets: unknown) => {
      held.offsets.push(offsets);
      return this.commitIfEnded();
    };
    return overriding(context, { getConsumer: () => overriding(context.getConsumer(), { commitOffsets }) });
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
    const comesAgain = kind === 'retryable' && failure && (this.isEvent || this.asksForRetry(failure.error));
    this.held.running--;
    if (comesAgain) {
      this.held.comesAgain = true;
      return result;
    }
    await this.commitIfEnded();
    // Nest 11 takes an event's stream for a failure if it has no value.
    return this.isEvent ? { values: [undefined] } : result;
  }

  protected override keyHeader(): unknown {
    return this.binaryKey() ?? super.keyHeader();
  }

  private async commitIfEnded(): Promise<void> {
    const { offsets, running, comesAgain } = this.held;
    if (running > 0 || comesAgain) return;
    for (const each of offsets.splice(0)) await this.context.getConsumer().commitOffsets(each);
  }

  private binaryKey(): Buffer | undefined {
    const raw = keyHeaderIn(rawKafkaHeaders(this.context.getMessage()));
    return Buffer.isBuffer(raw) && !isUtf8(raw) ? raw : undefined;
  }
}
