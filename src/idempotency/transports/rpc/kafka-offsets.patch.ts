import type { KafkaContext } from '@nestjs/microservices';
import { overriding } from './overriding.js';

type Consumer = ReturnType<KafkaContext['getConsumer']>;
type Offsets = Parameters<Consumer['commitOffsets']>[0];

const held = new WeakMap<KafkaContext, HeldOffsets>();

/**
 * The offsets that a message's handlers ask to commit, kept until the last of them has ended. They all
 * share one context, so this takes over its `getConsumer`.
 */
export class HeldOffsets {
  private readonly offsets: Offsets[] = [];
  private readonly consumer: Consumer;
  private running = 0;
  private comesAgain = false;

  static of(context: KafkaContext): HeldOffsets {
    if (!held.has(context)) held.set(context, new HeldOffsets(context));
    return held.get(context)!;
  }

  private constructor(context: KafkaContext) {
    this.consumer = context.getConsumer();
    const commitOffsets = (offsets: Offsets) => {
      this.offsets.push(offsets);
      return this.commitIfEnded();
    };
    context.getConsumer = () => overriding(this.consumer, { commitOffsets });
  }

  handlerEnters(): void {
    this.running++;
  }

  /** `comesAgain` says that the message is to be redelivered, in which case no offset is committed. */
  handlerLeaves(comesAgain: boolean): Promise<void> {
    this.running--;
    this.comesAgain ||= comesAgain;
    return this.commitIfEnded();
  }

  private async commitIfEnded(): Promise<void> {
    if (this.running > 0 || this.comesAgain) return;
    for (const each of this.offsets.splice(0)) await this.consumer.commitOffsets(each);
  }
}
