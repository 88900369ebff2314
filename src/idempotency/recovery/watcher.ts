import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import { DUE_ROWS, type WatchedKey, type WatchStore } from '../store/watch-store.js';
import type { RecordKey } from '../store/records.js';
import type { LifecycleContext } from '../core/context.js';

const REPORTS = {
  unknown: 'was cut off and may have acted. Retries are refused until it is settled',
  abandoned: 'is unfinished, and nobody has come back for it',
};

/** Reports each unknown or abandoned key once, whether or not a retry comes. */
export class Watcher {
  private readonly retentionsMs = new Set<number>();

  constructor(
    private readonly context: LifecycleContext,
    readonly store: WatchStore,
  ) {}

  /** Call at boot for each retention that a route has. */
  follow(retentionMs: number): void {
    this.retentionsMs.add(Math.round(retentionMs));
  }

  /** A call of `run` may have any retention, so its key may have to be listed by name. */
  include(key: RecordKey, retentionMs: number): void {
    // If MySQL refuses this, it refuses the claim too.
    if (!this.retentionsMs.has(Math.round(retentionMs))) this.store.add(key).catch(() => undefined);
  }

  async ensureMarks() {
    const marks = await this.store.marks();
    const missing = [...this.retentionsMs].filter(
      (ms) => !marks.some(({ retentionMs }) => retentionMs === ms),
    );
    if (missing.length > 0) await this.store.addMarks(missing);
    return marks;
  }

  /** Says whether more is waiting. */
  async scan(): Promise<boolean> {
    let more = false;
    for (const mark of await this.ensureMarks()) more = (await this.store.advance(mark)) || more;
    return more;
  }

  /** Says whether more is waiting. */
  async report(): Promise<boolean> {
    const { leases, lapses } = this.context;
    if (leases.mayLapseWrongly) return false;
    const due = await this.store.due();
    const settled = due.filter(({ state }) => state === 'settled');
    const open = due.filter(({ state }) => state !== 'settled');
    const ended = await Promise.all(open.map(async (key) => key.state === 'failed' || lapses.isGone(key)));
    const waiting = open.filter((_, index) => ended[index]);
    for (const key of waiting) {
      if ((key.state === 'unknown' || key.state === 'abandoned') && (await this.store.claimReport(key)))
        this.announce(key.state, key);
    }
    await Promise.all([this.store.remove(settled), this.store.postpone(waiting)]);
    return settled.length + waiting.length === DUE_ROWS;
  }

  private announce(state: keyof typeof REPORTS, key: WatchedKey): void {
    const { log, events, codec } = this.context;
    const executionId = uuidFromBytes(key.executionId);
    const handler = key.handler?.toString();
    log.error(`Execution ${executionId}${handler ? ` of ${handler}` : ''} is ${state}: it ${REPORTS[state]}`);
    events.emit(state, key, {
      executionId,
      attempt: key.attempt,
      handler,
      label: codec.decodeLabel(key, key.label),
    });
  }
}
