import type { Database, Log } from '../../shared/mysql/database.js';
import type { RecordCodec } from '../codec/record-codec.js';
import type { Settings } from '../options.js';
import type { AttemptStore } from '../store/attempt-store.js';
import type { ClaimStore } from '../store/claim-store.js';
import type { KeyTable } from '../store/key-table.js';
import type { RecoveryStore } from '../store/recovery-store.js';
import type { Transactions } from '../transaction/transactions.js';
import type { Events } from './events.js';
import type { InFlight } from './in-flight.js';
import type { Lapses } from './lapses.js';
import type { Leases } from './leases.js';
import type { PendingWork } from './pending-work.js';

/** What all attempts of one module share. The `Engine` is one. */
export interface LifecycleContext {
  settings: Settings;
  database: Database;
  table: KeyTable;
  claims: ClaimStore;
  attempts: AttemptStore;
  transactions: Transactions;
  recoveries: RecoveryStore;
  leases: Leases;
  lapses: Lapses;
  inFlight: InFlight;
  codec: RecordCodec;
  pending: PendingWork;
  events: Events;
  log: Log;
}
