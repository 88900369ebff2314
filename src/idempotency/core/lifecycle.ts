import { setTimeout as sleep } from 'node:timers/promises';
import { Batcher } from '../../shared/mysql/batcher.js';
import { LATE_ARRIVAL_MS } from '../../shared/mysql/connection.js';
import {
  DatabaseBusyError,
  DatabaseUnavailableError,
  describeError,
  isMissingTable,
} from '../../shared/mysql/errors.js';
import { orderedUuid, uuidFromBytes } from '../../shared/mysql/uuid.js';
import { ERASED_FINGERPRINT, type StoredResponse } from '../codec/record-codec.js';
import { clip } from '../codec/record-key.js';
import { RETRY_MS } from '../durations.js';
import { IdempotencyError } from '../errors.js';
import type { Policy } from '../options.js';
import type { Claim, KeyRecord, RecordKey } from '../store/records.js';
import { Attempt } from './attempt.js';
import type { LifecycleContext } from './context.js';

/** A call as the lifecycle sees it, whatever transport it came by. */
export interface Call extends RecordKey {
  fingerprint: Buffer;
  policy: Policy;
  waitMs: number;
  label?: string;
  /** The call may come from a running handler, as one of `IdempotencyService.run` can. */
  mayBeNested?: boolean;
  /** Whether nobody is left to wait for the answer. */
  callerLeft?: () => boolean;
  /** The caller has admitted the call itself. Load and a shutdown do not refuse it, and `waitMs` also covers an outage. */
  admitted?: boolean;
}

/** A decision is `again` only when the record has just changed, so a few rounds are plenty. */
const MAX_ROUNDS = 4;

const TABLES_MISSING =
  'The idempotency tables are missing. After synchronize(true) in a test, call resetIdempotency from onceover/testing.';

type Decision = Attempt | StoredResponse | 'busy' | 'again';

/**
 * Decides what happens to a call: it claims the key, replays its response, takes it over, or refuses. It knows no
 * transport.
 */
export class Lifecycle {
  /**
   * Does no work. It only paces 503s, to one batch for each iteration of the event loop. Sending thousands at once, and reading the
   * retries that they cause, would block the loop until admitted calls missed their deadlines with MySQL.
   */
  private readonly refusals = new Batcher<void>({ name: 'refuse', run: async () => undefined });

  constructor(private readonly context: LifecycleContext) {}

  /** Resolves to an attempt that the caller must end, or to a response to replay. */
  async begin(call: Call): Promise<Attempt | StoredResponse> {
    const { pending, events } = this.context;
    const waitUntil = performance.now() + call.waitMs;
    try {
      for (let pollMs = 10, rounds = 1; ; rounds++) {
        let decision: Decision = 'busy';
        try {
          decision = await pending.during(() => this.claimOrRead(call));
        } catch (error) {
          const canWait = call.admitted && error instanceof DatabaseUnavailableError;
          if (!canWait || performance.now() >= waitUntil) throw error;
        }
        if (typeof decision !== 'string') return decision;
        if (decision === 'again' && rounds < MAX_ROUNDS) continue;

        const leftMs = waitUntil - performance.now();
        if (leftMs <= 0 || !(call.admitted || pending.admits(call.policy.mode, call.mayBeNested))) {
          events.emit('inProgress', call, {});
          throw new IdempotencyError('request_in_progress');
        }
        await sleep(Math.min(leftMs, pollMs));
        if (call.callerLeft?.()) throw new IdempotencyError('request_in_progress');
        pollMs = Math.min(2 * pollMs, RETRY_MS);
        rounds = 0;
      }
    } catch (error) {
      throw await this.refusalFor(error);
    }
  }

  /** Whether the key has a record with this payload. It claims nothing. */
  async isRecorded(call: Call): Promise<boolean> {
    const { claims, codec, inFlight } = this.context;
    try {
      const record = await inFlight.during(call.scope, () => claims.find(call));
      if (!record || record.fingerprint.equals(ERASED_FINGERPRINT)) return false;
      return codec.hasFingerprint(record, call.fingerprint);
    } catch (error) {
      throw await this.refusalFor(error);
    }
  }

  /** No handler has started, so any error that is not already a refusal becomes a 503. */
  private async refusalFor(error: unknown): Promise<IdempotencyError> {
    if (error instanceof IdempotencyError && error.status !== 503) return error;
    await this.refusals.submit().catch(() => undefined);
    if (error instanceof IdempotencyError) return error;
    const message = isMissingTable(error) ? TABLES_MISSING : undefined;
    if (!(error instanceof DatabaseUnavailableError))
      this.context.log.error(`A key could not be claimed: ${message ?? describeError(error)}`);
    return new IdempotencyError('idempotency_store_unavailable', message);
  }

  /** The reason why this process cannot start a handler for the call now, if there is one. */
  private obstacleTo({ scope, policy, admitted, mayBeNested }: Call): string | undefined {
    if (admitted) return undefined;
    if (!this.context.pending.admits(policy.mode, mayBeNested)) return 'shutting down';
    return this.context.inFlight.hasRoomFor(scope) ? undefined : 'overloaded';
  }

  private assertAdmitted(call: Call): void {
    const obstacle = this.obstacleTo(call);
    if (!obstacle) return;
    throw new IdempotencyError(
      'idempotency_store_unavailable',
      `The request was not run, because the server is ${obstacle}. Wait, then send it again with the same key.`,
    );
  }

  private async claimOrRead(call: Call): Promise<Decision> {
    // A call that is already admitted must count as in flight at once.
    if (call.policy.mode === 'transactional' && !call.admitted)
      await this.context.transactions.pool.whenQueueIsShort();
    if (this.obstacleTo(call)) {
      // Only new work is refused. A replay costs no more than this read.
      const found = await this.context.claims.find(call);
      if (found) return this.decideOn(call, found);
      this.assertAdmitted(call);
    }
    const claim = claimFor(call, this.context.codec.encodeFingerprint(call, call.fingerprint));
    if (call.label)
      claim.label = this.context.codec.encodeLabel({ ...claim, executionId: claim.owner }, call.label);
    const renewedAt = performance.now();
    let record: KeyRecord | undefined;
    try {
      record = await this.context.inFlight.during(call.scope, () => this.context.claims.claim(claim));
    } catch (error) {
      // A lock or a full disk stops the insert, but a key that exists can still be read.
      if (error instanceof DatabaseBusyError)
        record = await this.context.claims.find(call).catch(() => undefined);
      if (!record) {
        this.withdraw(claim);
        throw error;
      }
    }
    if (record) {
      this.withdraw(claim);
      return this.decideOn(call, record);
    }
    return new Attempt(this.context, {
      scope: call.scope,
      key: call.key,
      owner: claim.owner,
      executionId: claim.owner,
      id: uuidFromBytes(claim.owner),
      attempt: 1,
      policy: call.policy,
      renewedAt,
      onFreed: claim.unansweredWrites > 0 ? () => this.withdraw(claim) : undefined,
    });
  }

  private async decideOn(call: Call, record: KeyRecord): Promise<Decision> {
    const { codec, events, lapses, leases } = this.context;
    if (record.fingerprint.equals(ERASED_FINGERPRINT))
      throw new IdempotencyError('idempotency_response_erased');
    if (!codec.hasFingerprint(record, call.fingerprint)) {
      events.emit('conflict', call, {});
      throw new IdempotencyError('idempotency_conflict');
    }
    if (record.state === 'completed') return this.replay(record);
    if (record.state === 'running' && (!record.lapsed || leases.isHeldHere(record.owner))) return 'busy';
    if (record.resumable && call.policy.mode !== 'plain') {
      // A takeover prolongs the record, so its fingerprint moves to the current encryption key.
      const fingerprint = codec.encodeFingerprint(call, call.fingerprint);
      return (await this.takeOver({ ...call, fingerprint }, record.fingerprint)) ?? 'again';
    }
    // Callers stop retrying at an unknown outcome, so it is not declared while the owner may still be alive.
    if (record.state === 'running' && !(await lapses.isGone(record))) return 'busy';
    throw new IdempotencyError('idempotency_outcome_unknown');
  }

  private async replay(record: KeyRecord): Promise<Decision> {
    const stored =
      record.response ?? (await this.context.claims.readLarge({ ...record, bytes: record.responseBytes }));
    if (!stored) return 'again';
    const response = this.context.codec.decodeResponse(record, stored);
    if (response.omitted) throw new IdempotencyError(`idempotency_response_${response.omitted}`);
    this.context.events.emit('replayed', record, { status: response.status, response });
    return response;
  }

  /** Resolves to nothing if another retry, or the old owner, was quicker. Both fingerprints are in stored form. */
  async takeOver(call: Call, replaces = call.fingerprint): Promise<Attempt | undefined> {
    const { attempts, claims, codec, events, inFlight, pending } = this.context;
    this.assertAdmitted(call);
    const claim = { ...claimFor(call, call.fingerprint), replaces };
    const renewedAt = performance.now();
    const resumption = await inFlight
      .during(call.scope, () => claims.takeOver(claim))
      .catch((error: unknown) => {
        // The takeover may have been committed. Unless it is undone, the next retry waits for a lease that nobody
        // holds. Once that lease has ended, there is nothing to gain.
        const until = performance.now() + claim.leaseMs;
        const undo = async () => performance.now() < until && attempts.suspend(claim);
        pending.during(() => pending.persist(undo)).catch(() => undefined);
        throw error;
      });
    if (!resumption) return undefined;

    const { executionId, attempt, steps } = resumption;
    const record = { scope: call.scope, key: call.key, owner: claim.owner, executionId };
    try {
      const savedSteps = codec.readSteps(record, steps);
      // Saved steps mean that the route used to be resumable. A transactional handler would repeat their work.
      if (steps && call.policy.mode === 'transactional')
        throw new IdempotencyError('idempotency_outcome_unknown');
      const id = uuidFromBytes(executionId);
      events.emit('resumed', call, { executionId: id, attempt });
      return new Attempt(this.context, {
        ...record,
        id,
        attempt,
        policy: call.policy,
        savedSteps,
        renewedAt,
      });
    } catch (error) {
      await attempts.suspend(record);
      throw error;
    }
  }

  /**
   * Deletes a claim that no handler will use, in case an INSERT that got no answer was committed. That INSERT may
   * still be on its way to MySQL, so the delete is repeated until it can no longer arrive.
   */
  private withdraw(claim: Claim): void {
    if (claim.unansweredWrites === 0) return;
    const { attempts, pending, log } = this.context;
    const until = performance.now() + LATE_ARRIVAL_MS;
    const repeat = async () => {
      for (;;) {
        const last = performance.now() > until || pending.isStopping;
        await pending.persist(() => attempts.free(claim));
        if (last) return;
        await sleep(2 * RETRY_MS);
      }
    };
    pending
      .during(repeat)
      .catch((error: unknown) => log.error(`A claim could not be withdrawn: ${describeError(error)}`));
  }
}

/** The first attempt's token is also the execution's id. */
function claimFor({ scope, key, policy }: Call, fingerprint: Buffer): Claim {
  const { retentionMs, leaseMs } = policy;
  const resumable = policy.mode !== 'plain';
  return {
    scope,
    key,
    fingerprint,
    resumable,
    retentionMs,
    leaseMs,
    handler: clip(policy.handler),
    label: null,
    owner: orderedUuid(),
    unansweredWrites: 0,
  };
}
