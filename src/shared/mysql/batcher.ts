import { channel } from 'node:diagnostics_channel';
import { outsideRequests } from '../outside-requests.js';
import { DatabaseUnavailableError } from './errors.js';

export interface BatcherOptions<Item, Result> {
  name: string;
  /** Gives one result for each item, in order. All of a batch takes effect, or none of it. */
  run: (items: Item[]) => Promise<Result[]>;
  maxItems?: number;
  bytesOf?: (item: Item) => number;
  /** Whose item it is. When more is waiting than a batch can take, tenants take turns. */
  tenantOf?: (item: Item) => string | number;
  /** How many batches may be in flight now. Default: one. */
  lanes?: () => number;
  /**
   * The items belong to work that has been admitted, which refusing them under load would only waste.
   * They wait in a longer queue, for as long as batches are being answered.
   */
  admitted?: boolean;
}

/** Published on the diagnostics channel `onceover:batch` as each batch starts. */
export interface BatchMessage {
  name: string;
  size: number;
}

export const batchChannel = channel('onceover:batch');

const MAX_ITEMS = 256;
const MAX_BYTES = 1024 * 1024;
const MAX_QUEUED = 4096;
const MAX_QUEUED_ADMITTED = 32_768;
const MAX_WAIT_MS = 2000;

interface Waiter<Item, Result> {
  item: Item;
  since: number;
  tenant?: string | number;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/**
 * Group commit. An idle batcher starts at once, and while one batch is in flight the next gathers, so
 * concurrent callers share statements and commits while a lone caller waits for no timer.
 */
export class Batcher<Item, Result> {
  private queue: Waiter<Item, Result>[] = [];
  private busyLanes = 0;
  private stalled = false;

  constructor(private readonly options: BatcherOptions<Item, Result>) {}

  /** Resolves once the item's batch has committed. */
  submit(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.queue.length >= (this.options.admitted ? MAX_QUEUED_ADMITTED : MAX_QUEUED))
        return reject(new DatabaseUnavailableError('the queue is full'));
      this.queue.push({ item, since: performance.now(), tenant: undefined, resolve, reject });
      if (this.busyLanes < (this.options.lanes?.() ?? 1)) {
        this.busyLanes++;
        outsideRequests(() => setImmediate(this.next));
      }
    });
  }

  /** Runs after the event loop has read every socket, so requests that arrived together stay together. */
  private readonly next = (): void => {
    const batch = this.busyLanes > (this.options.lanes?.() ?? 1) ? [] : this.take();
    if (batch.length === 0) this.busyLanes--;
    else void this.settle(batch).then(() => setImmediate(this.next));
  };

  private take(): Waiter<Item, Result>[] {
    const { queue, options } = this;
    const cutoff = performance.now() - MAX_WAIT_MS;
    if (queue[0] && queue[0].since < cutoff && (this.stalled || !options.admitted)) {
      const error = new DatabaseUnavailableError('the queue is not moving');
      while (queue[0] && queue[0].since < cutoff) queue.shift()!.reject(error);
    }

    const count = this.fitting(queue);
    if (count === queue.length || !options.tenantOf) return queue.splice(0, count);
    const batch = this.inTurns(options.tenantOf);
    batch.length = this.fitting(batch);
    const taken = new Set(batch);
    this.queue = queue.filter((waiter) => !taken.has(waiter));
    return batch;
  }

  /** How many from the start make one batch. */
  private fitting(waiters: Waiter<Item, Result>[]): number {
    const { maxItems = MAX_ITEMS, bytesOf } = this.options;
    const most = Math.min(waiters.length, maxItems);
    let count = 0;
    for (let bytes = 0; count < most; count++) {
      bytes += bytesOf?.(waiters[count]!.item) ?? 0;
      if (count > 0 && bytes > MAX_BYTES) break;
    }
    return count;
  }

  /** Each tenant's first item, then each one's second, and so on. */
  private inTurns(tenantOf: (item: Item) => string | number): Waiter<Item, Result>[] {
    const rounds: Waiter<Item, Result>[][] = [];
    const counts = new Map<string | number, number>();
    for (const waiter of this.queue) {
      const tenant = (waiter.tenant ??= tenantOf(waiter.item));
      const round = counts.get(tenant) ?? 0;
      counts.set(tenant, round + 1);
      if (round < MAX_ITEMS) (rounds[round] ??= []).push(waiter);
    }
    return rounds.flat();
  }

  private async settle(batch: Waiter<Item, Result>[]): Promise<void> {
    const { name, run } = this.options;
    if (batchChannel.hasSubscribers)
      batchChannel.publish({ name, size: batch.length } satisfies BatchMessage);
    try {
      const results = await run(batch.map((waiter) => waiter.item));
      this.stalled = false;
      batch.forEach((waiter, index) => waiter.resolve(results[index]!));
    } catch (error) {
      this.stalled = error instanceof DatabaseUnavailableError;
      if (batch.length === 1 || this.stalled) {
        for (const waiter of batch) waiter.reject(error);
        return;
      }
      // Some member was refused. Halving finds it and lets the others through.
      const half = batch.length >> 1;
      await this.settle(batch.slice(0, half));
      await this.settle(batch.slice(half));
    }
  }
}
