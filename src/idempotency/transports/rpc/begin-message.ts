import { setTimeout as sleep } from 'node:timers/promises';
import type { Call } from '../../core/lifecycle.js';
import { CHECK_MS } from '../../durations.js';
import type { Engine } from '../../engine.js';

interface MessageOptions {
  /** The key and the fingerprint that version 0.1 stored for this message, where they differ from today's. */
  former?: Pick<Call, 'key' | 'fingerprint'>;
  /**
   * Set for an event that nobody can send again. It waits where another call would be refused, even in a shutdown.
   * `stopIntake` tells the broker to send no more.
   */
  lastChance?: { stopIntake?: () => Promise<unknown> };
}

/** The end of each engine's queue of events that are waiting for room under `maxInFlight`. */
const queues = new WeakMap<Engine, Promise<void>>();

/** `Lifecycle.begin` for a message. */
export function beginMessage(engine: Engine, call: Call, { former, lastChance }: MessageOptions) {
  const { lifecycle, pending, inFlight } = engine;
  // `isRecorded` and `begin` each add to `inFlight` synchronously, so the next queued event sees that the room is taken.
  const begin = async () => {
    const isFormer = former && (await lifecycle.isRecorded({ ...call, ...former }));
    return lifecycle.begin({ ...call, ...(isFormer && former), admitted: lastChance !== undefined });
  };
  if (!lastChance) return begin();

  if (lastChance.stopIntake) pending.atStop(lastChance.stopIntake);
  const hasRoom = (queues.get(engine) ?? Promise.resolve()).then(async () => {
    while (inFlight.isFull) await sleep(CHECK_MS);
  });
  queues.set(engine, hasRoom);
  return pending.during(() => hasRoom.then(begin));
}
