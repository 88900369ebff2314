import { overriding } from './overriding.js';

interface Consumer {
  commitOffsets(offsets: unknown): Promise<void>;
}

export interface ConsumerContext {
  getConsumer(): Consumer;
}

const held = new WeakMap<ConsumerContext, HeldOffsets>();

/**
 * The offsets that a message's handlers ask to commit, kept until the last of them has ended. They all
 * share one context, so this takes over its `getConsumer`.
 */
export class HeldOffsets {
  private readonly offsets: unknown[] = [];
  private readonly consumer: Consumer;
  private running = 0;
  private comesAgain = false;

  static of(context: ConsumerContext): HeldOffsets {
    if (!held.has(context)) held.set(context, new HeldOffsets(context));
    return held.get(context)!;
  }

  private constructor(context: ConsumerContext) {
    this.consumer = context.getConsumer();
    const commitOffsets = (offsets: unknown) => {
      this.offsets.push(offsets);
      return this.commitIfEnded();
    };
    context.getConsumer = () => overriding(this.consumer, { commitOffsets });
  }

  handlerEnters(): void {
    this.running++;
  }

  /** No offset is committed for a message that comes again. */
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
