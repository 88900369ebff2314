import { isUtf8 } from 'node:buffer';
import { isDenied } from '../../shared/mysql/errors.js';
import { epochMs, fromNow, joined, sql, type Sql } from '../../shared/mysql/sql.js';
import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import type { RecordIdentity } from '../codec/record-codec.js';
import { keyBytes, MAX_KEY_BYTES, scopeBytes } from '../codec/record-key.js';
import type { Engine } from '../engine.js';
import { IdempotencyError } from '../errors.js';
import { refuseUnknown } from '../options.js';
import { FAILED, isFailure, STATUS } from '../store/key-states.js';
import { EXPIRED, matching } from '../store/key-table.js';
import { rowOfEach, type Owned, type RecordKey } from '../store/records.js';
import {
  KEY_FILTERS,
  type KeyAddress,
  type KeyDetails,
  type KeyFilter,
  type KeyPage,
  type KeyQuery,
  type KeyState,
  type KeyStats,
} from './key-details.js';

export const MAX_PAGE = 1000;

/** A list comes in key order, so a filter has to scan the primary key. Each statement scans at most this many rows. */
const SCAN_ROWS = 20_000;

export interface Row extends RecordIdentity, Owned {
  state: KeyState;
  /** The state as it is stored. */
  storedState: string;
  attempt: number;
  createdAt: string;
  endedAt: string;
  expiresAt: string;
  handler: Buffer | null;
  instance: Buffer | null;
  label: Buffer | null;
  steps: Buffer | null;
  response: Buffer | null;
}

export function checkLimit(limit: number): void {
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE)
    throw new RangeError(`limit must be 1 to ${MAX_PAGE}`);
}

function recordKeyOf({ scope, key }: KeyAddress): RecordKey {
  return { scope: scopeBytes(scope), key: keyBytes(key) };
}

/** Reads keys for `IdempotencyService` and the commands. */
export class KeyReader {
  constructor(private readonly engine: Engine) {}

  async row(address: KeyAddress): Promise<Row | undefined> {
    return (await this.select(matching([recordKeyOf(address)]), 1))[0];
  }

  async inspectMany(addresses: readonly KeyAddress[]): Promise<(KeyDetails | undefined)[]> {
    if (addresses.length > MAX_PAGE) throw new RangeError(`At most ${MAX_PAGE} keys can be read at once`);
    const keys = addresses.map(recordKeyOf);
    const rows = keys.length > 0 ? await this.select(matching(keys), keys.length) : [];
    return rowOfEach(keys, rows).map((row) => row && this.detailsOf(row));
  }

  async list(query: KeyQuery): Promise<KeyPage> {
    refuseUnknown(
      query,
      ['scope', 'keyPrefix', 'state', 'olderThanMs', 'cursor', 'limit'],
      'IdempotencyService.list',
    );
    const { scope, keyPrefix, state, olderThanMs, cursor, limit = 100 } = query;
    checkLimit(limit);
    const states = state === undefined ? undefined : statesOf(state, KEY_FILTERS);
    const filter = this.filterOf(states, olderThanMs);
    const inScope = scope === undefined ? sql`TRUE` : sql`scope=${scopeBytes(scope)}`;
    const named = keyPrefix ? startingWith(keyBytes(keyPrefix)) : true;
    const keys: KeyDetails[] = [];
    let from: RecordKey | undefined = parseCursor(cursor);
    while (from && keys.length < limit) {
      const rest: Sql = sql`${inScope} AND ${named} AND ${after(from)}`;
      const until: RecordKey | undefined = filter && (await this.endOfRange(rest));
      const wanted = limit - keys.length;
      const rows = await this.select(
        sql`${rest} AND ${until ? upTo(until) : true} AND ${filter ?? true}`,
        wanted,
      );
      keys.push(...rows.map((row) => this.detailsOf(row)).filter((key) => !states || isIn(key, states)));
      from = rows.length === wanted ? rows.at(-1) : until;
    }
    return { keys, cursor: from && `${from.scope.toString('base64url')}.${from.key.toString('base64url')}` };
  }

  async stats(): Promise<KeyStats> {
    const rows = await this.engine.states.count();
    const stats = {} as KeyStats;
    for (const name of ['running', 'unknown', 'abandoned', 'failed', 'deferred'] as const) {
      const row = rows.find(({ state }) => state === name);
      stats[name] = { count: Number(row?.count ?? 0), oldestAgeMs: Number(row?.oldestAgeMs ?? 0) };
    }
    return stats;
  }

  detailsOf(row: Row): KeyDetails {
    const { codec } = this.engine;
    const details: KeyDetails = {
      scope: row.scope.toString(),
      key: isUtf8(row.key) ? row.key.toString() : row.key,
      state: row.state,
      executionId: uuidFromBytes(row.executionId),
      attempts: row.attempt,
      handler: row.handler?.toString(),
      instance: row.instance?.toString(),
      label: codec.decodeLabel(row, row.label),
      createdAt: new Date(Number(row.createdAt)),
      endedAt: row.state === 'running' ? undefined : new Date(Number(row.endedAt)),
      expiresAt: new Date(Number(row.expiresAt)),
      steps: new Map(),
      unreadable: false,
    };
    try {
      details.steps = codec.decodeSteps(row, row.steps);
      if (row.response) details.response = codec.decodeResponse(row, row.response);
    } catch (error) {
      if (!(error instanceof IdempotencyError)) throw error;
      details.unreadable = true;
    }
    return details;
  }

  private filterOf(
    states: readonly KeyFilter[] | undefined,
    olderThanMs: number | undefined,
  ): Sql | undefined {
    if (olderThanMs !== undefined && !(olderThanMs >= 0 && olderThanMs <= 1e12))
      throw new RangeError('olderThanMs must be a number from 0 to 1e12');
    const age = olderThanMs === undefined ? undefined : sql`created_at<=${fromNow(-olderThanMs)}`;
    if (!states) return age;
    const matches = [sql`${this.engine.states.state} IN (${states})`];
    // The status of an encrypted response from version 0.1 is known only after it has been decrypted.
    if (states.includes('failed')) matches.push(FAILED, sql`t.state='completed' AND ${STATUS} IS NULL`);
    return sql`(${joined(matches, ' OR ')}) AND ${age ?? true}`;
  }

  private async endOfRange(where: Sql): Promise<RecordKey | undefined> {
    const [row] = await this.engine.database.rows<RecordKey>(sql`
      SELECT scope, idempotency_key \`key\` FROM ${this.engine.table.keyed}
      WHERE ${where} ORDER BY scope, idempotency_key LIMIT 1 OFFSET ${SCAN_ROWS}`);
    return row;
  }

  private async select(where: Sql, limit: number): Promise<Row[]> {
    const { database, states, table } = this.engine;
    const rows = await database.rows<Row>(sql`
      SELECT scope, idempotency_key \`key\`, owner, execution_id executionId, attempt, handler, instance, label, steps, response,
        t.state storedState, ${states.state} state,
        ${epochMs(sql`created_at`)} createdAt, ${epochMs(sql`lease_until`)} endedAt, ${epochMs(sql`expires_at`)} expiresAt
      FROM ${table.keyed}
      WHERE ${where} AND NOT ${EXPIRED} ORDER BY scope, idempotency_key LIMIT ${limit}`);
    const lapsed = rows.filter(
      ({ storedState, state }) => storedState === 'running' && (state === 'unknown' || state === 'abandoned'),
    );
    await Promise.all(
      lapsed.map(async (row) => {
        if (!(await this.isGone(row))) row.state = 'running';
      }),
    );
    return rows;
  }

  /**
   * Checking that an owner is gone needs a write. For a read-only user, who cannot settle keys anyway, a lapsed
   * lease is enough.
   */
  private async isGone(owned: Owned): Promise<boolean> {
    try {
      return await this.engine.lapses.isGone(owned);
    } catch (error) {
      if (isDenied(error)) return true;
      throw error;
    }
  }
}

/** The `state` of a query as a list. A misspelt state would otherwise look like an empty result. */
export function statesOf<State extends string>(
  asked: State | readonly State[],
  known: readonly State[],
): State[] {
  const states = [asked].flat() as State[];
  if (states.length > 0 && states.every((state) => known.includes(state))) return states;
  throw new RangeError(`state must be one or more of ${known.join(', ')}`);
}

function isIn({ state, response }: KeyDetails, states: readonly KeyFilter[]): boolean {
  return states.includes(state) || (states.includes('failed') && isFailure(response?.status ?? 0));
}

function startingWith(prefix: Buffer): Sql {
  const last = Buffer.alloc(MAX_KEY_BYTES, 0xff).fill(prefix, 0, prefix.length);
  return sql`idempotency_key BETWEEN ${prefix} AND ${last}`;
}

function after({ scope, key }: RecordKey): Sql {
  return sql`(scope>${scope} OR scope=${scope} AND idempotency_key>${key})`;
}

/** Spelt out, because MySQL does not take the negation of `after` as the end of a range. */
function upTo({ scope, key }: RecordKey): Sql {
  return sql`(scope<${scope} OR scope=${scope} AND idempotency_key<=${key})`;
}

function parseCursor(cursor = ''): RecordKey {
  const [scope = '', key = ''] = cursor.split('.');
  return { scope: Buffer.from(scope, 'base64url'), key: Buffer.from(key, 'base64url') };
}
