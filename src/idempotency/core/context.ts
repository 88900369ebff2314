import type { Log } from '../../shared/mysql/database.js';
import type { AttemptStore } from '../store/attempt-store.js';
import type { ClaimStore } from '../store/claim-store.js';
import type { Events } from './events.js';
import type { Leases } from './leases.js';
import type { PendingWork } from './pending-work.js';
import type { RecordCodec } from '../codec/record-codec.js';

/** What all attempts of one module share. */
export interface LifecycleContext {
  claims: ClaimStore;
  attempts: AttemptStore;
  leases: Leases;
  codec: RecordCodec;
  pending: PendingWork;
  events: Events;
  log: Log;
}
