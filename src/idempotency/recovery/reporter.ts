import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import type { LifecycleContext } from '../core/context.js';
import type { KeyStates } from '../store/key-states.js';

const BATCH_ROWS = 200;

const REPORTS = {
  unknown: 'was cut off and may have acted. Retries are refused until it is settled',
  abandoned: 'is unfinished, and nobody has come back for it',
};

/**
 * Logs each unknown or abandoned key and raises its event, once among all instances, whether or not a retry comes. It
 * takes one batch, and says whether more is waiting.
 */
export async function reportUnfinished(context: LifecycleContext, states: KeyStates): Promise<boolean> {
  const { leases, lapses, log, events, codec } = context;
  if (leases.mayLapseWrongly) return false;
  const found = await states.unreported(BATCH_ROWS);
  // A recovered key needs no report. It is set to reported only so that later polls skip it.
  const recovered = found.filter(({ state }) => state === 'recovered');
  if (recovered.length > 0) await states.setReported(recovered);
  const isGone = await Promise.all(found.map(async (key) => key.state === 'recovered' || lapses.isGone(key)));
  const ended = found.filter((_, index) => isGone[index]);
  for (const key of ended) {
    const { state, attempt } = key;
    if (state === 'recovered' || (await states.setReported([key])) === 0) continue;
    const executionId = uuidFromBytes(key.executionId);
    const handler = key.handler?.toString();
    log.error(`Execution ${executionId}${handler ? ` of ${handler}` : ''} is ${state}: it ${REPORTS[state]}`);
    events.emit(state, key, { executionId, attempt, handler, label: codec.decodeLabel(key, key.label) });
  }
  return ended.length === BATCH_ROWS;
}
