import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import type { UnfinishedKeys, UnreportedKey } from '../store/unfinished-keys.js';
import type { LifecycleContext } from '../core/context.js';

const BATCH_ROWS = 200;

const REPORTS = {
  unknown: 'was cut off and may have acted. Retries are refused until it is settled',
  abandoned: 'is unfinished, and nobody has come back for it',
};

/** Logs each unknown or abandoned key and raises its event, once among all instances, whether or not a retry comes. */
export class Reporter {
  constructor(
    private readonly context: LifecycleContext,
    private readonly unfinished: UnfinishedKeys,
  ) {}

  /** Reports one batch, and says whether more is waiting. */
  async poll(): Promise<boolean> {
    const { leases, lapses } = this.context;
    if (leases.mayLapseWrongly) return false;
    const found = await this.unfinished.unreported(BATCH_ROWS);
    // A recovered key needs no report. It is set to reported only so that later polls skip it.
    const recovered = found.filter(({ state }) => state === 'recovered');
    if (recovered.length > 0) await this.unfinished.setReported(recovered);
    const isGone = await Promise.all(
      found.map(async (key) => key.state === 'recovered' || lapses.isGone(key)),
    );
    const ended = found.filter((_, index) => isGone[index]);
    for (const key of ended) {
      if (key.state !== 'recovered' && (await this.unfinished.setReported([key])) === 1)
        this.announce(key.state, key);
    }
    return ended.length === BATCH_ROWS;
  }

  private announce(state: keyof typeof REPORTS, key: UnreportedKey): void {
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
