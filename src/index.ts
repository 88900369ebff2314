export type { EncryptionKey } from './shared/encryption/sealer.js';
export type { RunOptions } from './idempotency/transports/call/run.js';
export { Engine as IdempotencyEngine } from './idempotency/engine.js';
export { IdempotencyError, type IdempotencyErrorCode } from './idempotency/errors.js';
export type { Execution } from './idempotency/execution.js';
export type {
  ExecutionEvent,
  IdempotencyEvents,
  IdempotencyListener,
  KeyEvent,
  ReportEvent,
} from './idempotency/core/events.js';
export type { SavedClass } from './idempotency/codec/step-value.js';
export { readKeyHeader } from './idempotency/transports/http/key-header.js';
export { isReplay } from './idempotency/transports/replay.js';
export type { StoredResponse } from './idempotency/codec/record-codec.js';
export { CurrentExecution } from './idempotency/current-execution.decorator.js';
export {
  IdempotencyModule,
  type IdempotencyAsyncOptions,
  type IdempotencyOptionsFactory,
} from './idempotency/idempotency.module.js';
export { IdempotencyGuard } from './idempotency/idempotency.guard.js';
export { IdempotencyInterceptor } from './idempotency/idempotency.interceptor.js';
export { IdempotencyService } from './idempotency/idempotency.service.js';
export { Idempotent } from './idempotency/idempotent.decorator.js';
export type {
  DeferredCall,
  DeferredQuery,
  DeferredSelection,
  KeyAddress,
  KeyDetails,
  KeyFilter,
  KeyPage,
  KeyQuery,
  KeyState,
  KeyStats,
  ResolvedResponse,
  SettleOptions,
} from './idempotency/operator/key-details.js';
export type {
  DeadLetter,
  IdempotencyOptions,
  IdempotentOptions,
  Isolation,
  Key,
  Scope,
} from './idempotency/options.js';
export { PassThroughEngine } from './idempotency/testing/pass-through-engine.js';
export {
  Deferred,
  Recoverable,
  type DeferredOptions,
  type RecoverableOptions,
} from './idempotency/saved-call.decorators.js';
export { deferredId } from './idempotency/recovery/deferred-calls.js';
export { idempotencyEntities, idempotencyMigrations } from './idempotency/schema.js';
export { afterCommit, afterTransaction, outsideTransaction } from './idempotency/transaction/hooks.js';
export { Refusal } from './idempotency/refusal.js';
export { plannedWrite, type CommitPlan, type PlanContext } from './idempotency/store/commit-writes.js';
export { ResultCache } from './idempotency/result-cache/result-cache.js';
