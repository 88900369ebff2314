import type { Log } from '../../shared/mysql/database.js';
import type { RecordKey } from '../store/records.js';
import type { StoredResponse } from '../codec/record-codec.js';

export interface KeyEvent {
  scope: string;
  key: string;
}

export interface ExecutionEvent extends KeyEvent {
  executionId: string;
  attempt: number;
}

export interface ReportEvent extends ExecutionEvent {
  handler?: string;
  label?: string;
  /** It is a `@Deferred` call. `handler` is its name, `key` is its id, and `scope` is empty. */
  isDeferred?: true;
}

export interface IdempotencyEvents {
  /** A response was stored. */
  executed: ExecutionEvent & { status: number };
  /** `response` is the one about to be sent, so a listener must not change it. */
  replayed: KeyEvent & { status: number; response: StoredResponse };
  conflict: KeyEvent;
  inProgress: KeyEvent;
  /** A retry took over from an attempt that failed or died. */
  resumed: ExecutionEvent;
  /** An attempt found that its key had passed to another. */
  leaseLost: ExecutionEvent;
  /** A plain handler was cut off. The event is raised once, on one instance. */
  unknown: ReportEvent;
  /** No retry came for a resumable key, or a recovery or deferred call ran out of tries. Raised once, on one instance. */
  abandoned: ReportEvent;
  /**
   * The app's parser wrote these files for a request whose handler will not run. The first request may use the
   * same paths.
   */
  unusedUpload: { files: { path?: string; fieldname: string; originalname: string }[] };
}

export type IdempotencyListener<Name extends keyof IdempotencyEvents> = (
  event: IdempotencyEvents[Name],
) => unknown;

/** Unlike an EventEmitter, a listener that throws or rejects cannot reach the request. */
export class Events {
  private readonly listeners = new Map<string, Set<(event: never) => unknown>>();

  constructor(private readonly log: Log) {}

  on<Name extends keyof IdempotencyEvents>(name: Name, listener: IdempotencyListener<Name>): () => void {
    const listeners = this.listeners.get(name) ?? new Set();
    this.listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  emit<Name extends keyof IdempotencyEvents>(
    name: Name,
    record: RecordKey,
    details: Omit<IdempotencyEvents[Name], keyof KeyEvent>,
  ): void {
    if (!this.listeners.has(name)) return;
    const event = { scope: record.scope.toString(), key: record.key.toString(), ...details };
    this.publish(name, event as unknown as IdempotencyEvents[Name]);
  }

  publish<Name extends keyof IdempotencyEvents>(name: Name, event: IdempotencyEvents[Name]): void {
    for (const listener of this.listeners.get(name) ?? []) {
      new Promise((resolve) => resolve(listener(event as never))).catch((error: unknown) =>
        this.log.error(`A listener for "${name}" failed: ${String(error)}`),
      );
    }
  }
}
