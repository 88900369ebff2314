// The library's timings. Those of its connections, such as DEADLINE_MS, are in shared/mysql.

/** How often a wait for something in this process, such as the end of a handler, looks again. */
export const CHECK_MS = 5;

/** The pause before a write that MySQL refused is tried again, or a running key is read again. */
export const RETRY_MS = 200;

/** How often an instance looks for keys to report and calls to recover. It is also the first pause between recoveries. */
export const POLL_MS = 1000;

/**
 * How long the app's work may hold other work up without ending: a step that its handler left running, a silent `save`
 * or nested transaction, or a call that has a slot in a backlog. A shutdown logs this often what it waits for.
 */
export const STALL_MS = 10_000;

/** The longest pause between recoveries, and how often the row of a finished recovery is checked for removal. */
export const MAX_PAUSE_MS = 3_600_000;

/** How long a caller has to retry before a `@Recoverable` call is finished without it. */
export const RECOVERY_DELAY_MS = 2 * POLL_MS;

/** An instance logs the name of a call that has been due for this long, if it has no such method. */
export const UNKNOWN_NAME_MS = 5 * POLL_MS;

/** A due recovery that no instance has started for this long has a name that none of them knows. */
export const UNCLAIMED_MS = 60 * POLL_MS;

/** The longest time between two tries to renew a lease that is due. */
const MAX_RENEW_INTERVAL_MS = 375;

/** A lease is renewed when a quarter to a half of it has passed, which leaves time for a second try. */
export const renewAfterMs = (leaseMs: number) => leaseMs / 4;
export const renewIntervalMs = (leaseMs: number) => Math.min(renewAfterMs(leaseMs), MAX_RENEW_INTERVAL_MS);

/** In this time a live owner tries three times to renew, whatever lease its own process is set to. */
export const LAPSE_GRACE_MS = 3.2 * MAX_RENEW_INTERVAL_MS;

/** Nobody resends a refused event, so its duplicate waits out the lease of a first delivery that died. */
export const eventWaitMs = (leaseMs: number) => 2 * leaseMs;

/** At a shutdown, time for the last responses to reach their sockets. They are already stored. */
export const FLUSH_MS = 50;
