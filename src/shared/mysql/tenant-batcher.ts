import { Batcher, type BatcherOptions } from './batcher.js';
import { LOCK_WAIT_S } from './connection.js';
import { atMost } from './deadline.js';
import { DatabaseBusyError, DatabaseUnavailableError } from './errors.js';

type Tenant = string | number;

/** What is known of a batch before it runs. */
export interface BatchFacts {
  /** It has items of more than one tenant. */
  mixed: boolean;
  /** Its lane's last batch was very slow, so this one may be. */
  slow: boolean;
  /** Some item has been in a batch that failed, and that may have been committed all the same. */
  repeated: boolean;
}

interface Options<Item, Result> extends Pick<BatcherOptions<Item, Result>, 'name' | 'bytesOf' | 'admitted'> {
  tenantOf: (item: Item) => Tenant;
  run: (items: Item[], facts: BatchFacts) => Promise<Result[]>;
}

interface Job<Item> {
  item: Item;
  tenant: Tenant;
  failures: number;
}

/** The job has not been done, and must go to the lane that its tenant has now. */
const MOVE = Symbol('move');
type ResultOrMove<Result> = Result | typeof MOVE;
/** A promise is for a batch that its lane has stopped waiting for. */
type Eventual<Result> = ResultOrMove<Result> | Promise<ResultOrMove<Result>>;

interface Lane<Item, Result> {
  batcher: Batcher<Job<Item>, Eventual<Result>>;
  slow: boolean;
  /** When a batch of the lane's one tenant was last overdue. */
  overdueAt?: number;
}

/** A batch is overdue after this long, or after five times what is usual if that is more. */
const MIN_OVERDUE_MS = 50;
/** A batch that meets a lock must be overdue before it fails, or its tenants would never be set apart. */
const MAX_OVERDUE_MS = 750 * LOCK_WAIT_S;
const SLOW_MS = 500;
/** Lanes that are all overdue, by no more than this for each, are only queueing for a slow server. */
const QUEUEING_MS = 150;
/** How long a tenant keeps a lane of its own after it was last overdue there. */
const APART_MS = 10_000;
const SPLIT_WAYS = 8;
const MAX_RUNNING = 8;
const MAX_MOVES = 4;
const MAX_TENANTS_APART = 10_000;

/**
 * Group commit for work that one tenant can hold up, by a lock on its rows or by its size. Tenants share
 * one lane. When a batch is overdue, the lane goes on without it, and its tenants are spread over lanes of
 * their own, again and again until the slow one is alone. The others come back after their first quick batch.
 */
export class TenantBatcher<Item, Result> {
  private readonly main: Lane<Item, Result>;
  private readonly apart = new Map<Tenant, Lane<Item, Result>>();
  private usualMs = 0;
  private running = 0;
  private lastOnTimeAt = -Infinity;

  constructor(private readonly options: Options<Item, Result>) {
    this.main = this.newLane(false);
  }

  async submit(item: Item): Promise<Result> {
    const job = { item, tenant: this.options.tenantOf(item), failures: 0 };
    for (;;) {
      const result = await this.laneOf(job).batcher.submit(job);
      if (result !== MOVE) return result;
    }
  }

  private laneOf({ tenant }: Job<Item>): Lane<Item, Result> {
    return this.apart.get(tenant) ?? this.main;
  }

  private newLane(slow: boolean, overdueAt?: number): Lane<Item, Result> {
    const { name, admitted, bytesOf } = this.options;
    const lane: Lane<Item, Result> = {
      slow,
      overdueAt,
      batcher: new Batcher<Job<Item>, Eventual<Result>>({
        name,
        admitted,
        tenantOf: (job) => job.tenant,
        bytesOf: bytesOf && ((job) => bytesOf(job.item)),
        run: async (jobs: Job<Item>[]) => {
          const staying = jobs.map((job) => this.laneOf(job) === lane);
          const mine = jobs.filter((_, index) => staying[index]);
          const results = mine.length > 0 ? await this.runIn(lane, mine) : [];
          let next = 0;
          return staying.map((stays) => (stays ? results[next++]! : MOVE));
        },
      }),
    };
    return lane;
  }

  private async runIn(lane: Lane<Item, Result>, jobs: Job<Item>[]): Promise<Eventual<Result>[]> {
    const tenants = new Set(jobs.map((job) => job.tenant));
    const mixed = tenants.size > 1;
    const start = performance.now();
    const overdueMs = Math.min(Math.max(MIN_OVERDUE_MS, 5 * this.usualMs), MAX_OVERDUE_MS);
    const facts = { mixed, slow: lane.slow, repeated: jobs.some((job) => job.failures > 0) };
    this.running++;
    const work = this.options
      .run(
        jobs.map((job) => job.item),
        facts,
      )
      .finally(() => this.running--);

    const results = await atMost(overdueMs, work);
    if (results) {
      const now = (this.lastOnTimeAt = performance.now());
      lane.slow = false;
      this.usualMs += (now - start - this.usualMs) / 8;
      if (lane !== this.main && now - (lane.overdueAt ?? -Infinity) > APART_MS)
        for (const tenant of tenants) this.apart.delete(tenant);
      return results;
    }
    if (this.running > MAX_RUNNING || this.apart.size > MAX_TENANTS_APART) {
      this.mergeLanes(overdueMs);
      return work;
    }
    if (lane.overdueAt !== undefined) {
      return work.finally(() => {
        lane.overdueAt = performance.now();
        lane.slow = lane.overdueAt - start > SLOW_MS;
        const allLate = this.running > 0 && this.lastOnTimeAt < start;
        if (allLate && lane.overdueAt - start < (this.running + 1) * QUEUEING_MS) this.mergeLanes(overdueMs);
      });
    }
    this.split(tenants);
    return jobs.map((job, index) =>
      work.then(
        (late) => late[index]!,
        (error: unknown) => {
          const isOthers = mixed && error instanceof DatabaseBusyError && job.failures < MAX_MOVES;
          // An item that is refused for good is found by the halving in its next lane.
          if (!isOthers && (error instanceof DatabaseUnavailableError || jobs.length === 1)) throw error;
          job.failures++;
          return MOVE;
        },
      ),
    );
  }

  /** When MySQL is slow for everyone, sharing batches is the best that can be done. */
  private mergeLanes(overdueMs: number): void {
    this.apart.clear();
    this.usualMs = Math.min(overdueMs, SLOW_MS);
  }

  private split(tenants: Set<Tenant>): void {
    const overdueAt = tenants.size === 1 ? performance.now() : undefined;
    const lanes: Lane<Item, Result>[] = [];
    [...tenants].forEach((tenant, index) =>
      this.apart.set(tenant, (lanes[index % SPLIT_WAYS] ??= this.newLane(true, overdueAt))),
    );
  }
}
