import { channel } from 'node:diagnostics_channel';
import { outsideRequests } from '../outside-requests.js';
import { LOCK_WAIT_S } from './connection.js';
import { DatabaseBusyError, DatabaseUnavailableError } from './errors.js';

type Tenant = string | number;

export interface BatchFacts {
  /** The batch has items of more than one tenant. */
  isMixed: boolean;
  /** Its tenants were in an overdue batch, so their rows may be locked, and its items may have been committed there. */
  isSuspect: boolean;
}

export interface BatcherOptions<Item, Result> {
  name: string;
  /** Gives one result for each item, in order, or none. If it throws, the items may be run again in smaller batches. */
  run: (items: Item[], facts: BatchFacts) => Promise<Result[] | void>;
  maxItems?: number;
  bytesOf?: (item: Item) => number;
  /** Items of more bytes are batched apart, so that they do not delay small ones. */
  largeBytes?: number;
  /** Whose item it is. When more is waiting than a batch can take, the tenants get equal shares. */
  tenantOf?: (item: Item) => Tenant;
  /** One tenant can hold a batch up, by a lock on its rows or by its size, and must then be kept from the others. */
  mayBlock?: boolean;
  /** How many batches may be in flight now. Default: one. */
  concurrency?: () => number;
}

/** Published on the diagnostics channel `onceover:batch` as each batch starts. */
export interface BatchMessage {
  name: string;
  size: number;
}

export const batchChannel = channel('onceover:batch');

const MAX_ITEMS = 256;
const MAX_BYTES = 1024 * 1024;
const MAX_QUEUED = 32_768;
/** When MySQL fails a batch, the items that have waited this long behind it fail too. */
const MAX_WAIT_MS = 2000;

/** A batch is overdue after five times what is usual, within these bounds. One that meets a lock is overdue before it fails. */
const MIN_OVERDUE_MS = 50;
const MAX_OVERDUE_MS = 750 * LOCK_WAIT_S;
const MAX_OVERDUE_BATCHES = 8;
const SPLIT_WAYS = 8;
/** After this many slow batches in a row, merged groups are split again, in case only one tenant is still slow. */
const SLOW_CYCLE = 3 * SPLIT_WAYS;
const MAX_SUSPECTS = 10_000;

interface Waiter<Item, Result> {
  item: Item;
  since: number;
  tenant: Tenant | undefined;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

/**
 * Group commit. An idle batcher starts at once, and while one batch is in flight the next gathers, so
 * concurrent callers share statements and commits while a lone caller waits for no timer.
 *
 * With `mayBlock`, the next batch does not wait for one that is overdue. The overdue batch's tenants are split into
 * groups that are batched apart, again and again until the slow tenant is alone. A group ends with its first quick batch.
 */
export class Batcher<Item, Result = void> {
  private queue: Waiter<Item, Result>[] = [];
  private inFlight = 0;
  /** How many of the batches in flight are overdue, and do not count against `concurrency`. */
  private overdue = 0;
  private usualMs = 0;
  private slowInARow = 0;
  /** The tenants of the overdue batches that are still running. Their other items wait. */
  private readonly blocked = new Set<Tenant>();
  private readonly groups = new Map<Tenant, object>();
  private readonly large?: Batcher<Item, Result>;

  constructor(private readonly options: BatcherOptions<Item, Result>) {
    const { largeBytes, ...rest } = options;
    if (largeBytes) this.large = new Batcher({ ...rest, name: `large_${rest.name}`, mayBlock: true });
  }

  /** Resolves once the item's batch has committed. */
  readonly submit = (item: Item): Promise<Result> => {
    if (this.large && this.options.bytesOf!(item) > this.options.largeBytes!) return this.large.submit(item);
    return new Promise((resolve, reject) => {
      if (this.queue.length >= MAX_QUEUED) return reject(new DatabaseUnavailableError('the queue is full'));
      this.queue.push({ item, since: performance.now(), tenant: undefined, resolve, reject });
      this.schedule();
    });
  };

  /** The batch starts after the event loop has read every socket, so requests that arrived together stay together. */
  private schedule(): void {
    if (this.queue.length === 0 || this.inFlight - this.overdue >= (this.options.concurrency?.() ?? 1))
      return;
    this.inFlight++;
    outsideRequests(() => setImmediate(() => void this.runNext()));
  }

  private async runNext(): Promise<void> {
    const batch = this.take();
    if (batch.length > 0)
      await (this.options.mayBlock
        ? this.runWatched(batch)
        : this.settle(batch, { isMixed: false, isSuspect: false }));
    this.inFlight--;
    // After an empty batch, all that is queued is waiting for an overdue one.
    if (batch.length > 0) this.schedule();
  }

  private async runWatched(batch: Waiter<Item, Result>[]): Promise<void> {
    const tenants = [...new Set(batch.map((waiter) => this.tenantOf(waiter)))];
    const facts = { isMixed: tenants.length > 1, isSuspect: this.groups.has(tenants[0]!) };
    const overdueMs = Math.min(Math.max(MIN_OVERDUE_MS, 5 * this.usualMs), MAX_OVERDUE_MS);
    const start = performance.now();
    let isOverdue = false;
    let hasMadeRoom = false;
    const timer = setTimeout(() => {
      isOverdue = true;
      this.split(tenants);
      if (this.overdue === MAX_OVERDUE_BATCHES) return;
      hasMadeRoom = true;
      this.overdue++;
      this.schedule();
    }, overdueMs);
    // A lock may concern only one of the tenants, so each gets another try in its new group.
    const hasSucceeded = await this.settle(
      batch,
      facts,
      (error) => isOverdue && facts.isMixed && error instanceof DatabaseBusyError,
    );
    clearTimeout(timer);
    if (hasMadeRoom) this.overdue--;
    for (const tenant of tenants) (isOverdue ? this.blocked : this.groups).delete(tenant);
    if (hasSucceeded) this.learn(performance.now() - start, overdueMs);
  }

  /** Tells a slow tenant, which stays apart, from a slow server, on which sharing batches is the best that can be done. */
  private learn(tookMs: number, overdueMs: number): void {
    this.slowInARow = tookMs < MAX_OVERDUE_MS ? 0 : (this.slowInARow + 1) % SLOW_CYCLE;
    const isSlowForAll = this.slowInARow > SPLIT_WAYS && this.groups.size > 1;
    if (isSlowForAll) this.groups.clear();
    // Otherwise a slow tenant would raise the average, and so delay the others more and more.
    if (isSlowForAll || tookMs < MAX_OVERDUE_MS)
      this.usualMs += (Math.min(tookMs, overdueMs) - this.usualMs) / 8;
  }

  private split(tenants: Tenant[]): void {
    if (this.groups.size > MAX_SUSPECTS) this.groups.clear();
    const groups = Array.from({ length: SPLIT_WAYS }, () => ({}));
    tenants.forEach((tenant, index) => {
      this.blocked.add(tenant);
      this.groups.set(tenant, groups[index % SPLIT_WAYS]!);
    });
  }

  private tenantOf(waiter: Waiter<Item, Result>): Tenant {
    return (waiter.tenant ??= this.options.tenantOf?.(waiter.item) ?? '');
  }

  private take(): Waiter<Item, Result>[] {
    const { queue, groups, blocked } = this;
    if (groups.size + blocked.size === 0 && this.fitting(queue) === queue.length) return queue.splice(0);
    const ready = queue.filter((waiter) => !blocked.has(this.tenantOf(waiter)));
    const group = ready[0] && groups.get(this.tenantOf(ready[0]));
    const batch = this.roundRobin(ready.filter((waiter) => groups.get(this.tenantOf(waiter)) === group));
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
  private roundRobin(waiters: Waiter<Item, Result>[]): Waiter<Item, Result>[] {
    const rounds: Waiter<Item, Result>[][] = [];
    const counts = new Map<Tenant, number>();
    for (const waiter of waiters) {
      const round = counts.get(this.tenantOf(waiter)) ?? 0;
      counts.set(this.tenantOf(waiter), round + 1);
      if (round < MAX_ITEMS) (rounds[round] ??= []).push(waiter);
    }
    return rounds.flat();
  }

  /** Resolves to whether the batch succeeded as a whole. */
  private async settle(
    batch: Waiter<Item, Result>[],
    facts: BatchFacts,
    isQueuedAgain?: (error: unknown) => boolean,
  ): Promise<boolean> {
    const { name, run } = this.options;
    if (batchChannel.hasSubscribers)
      batchChannel.publish({ name, size: batch.length } satisfies BatchMessage);
    try {
      const results = await run(
        batch.map((waiter) => waiter.item),
        facts,
      );
      batch.forEach((waiter, index) => waiter.resolve(results?.[index] as Result));
      return true;
    } catch (error) {
      if (isQueuedAgain?.(error)) {
        this.queue.unshift(...batch);
      } else if (error instanceof DatabaseUnavailableError) {
        this.failWithBacklog(batch, error);
      } else if (batch.length === 1) {
        batch[0]!.reject(error);
      } else {
        // MySQL or the app refused some item. Halving finds it and lets the others through.
        const half = batch.length >> 1;
        await this.settle(batch.slice(0, half), facts, isQueuedAgain);
        await this.settle(batch.slice(half), facts, isQueuedAgain);
      }
      return false;
    }
  }

  /** Otherwise the last caller of a long queue would wait for every batch before it to time out. */
  private failWithBacklog(batch: Waiter<Item, Result>[], error: DatabaseUnavailableError): void {
    for (const waiter of batch) waiter.reject(error);
    const cutoff = performance.now() - MAX_WAIT_MS;
    const isOneTenants = this.options.mayBlock && error instanceof DatabaseBusyError;
    this.queue = this.queue.filter((waiter) => {
      const isSpared = waiter.since > cutoff || (isOneTenants && this.tenantOf(waiter) !== batch[0]!.tenant);
      if (!isSpared) waiter.reject(new DatabaseUnavailableError('the queue is not moving'));
      return isSpared;
    });
  }
}
