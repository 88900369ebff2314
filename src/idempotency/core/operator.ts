import { isUtf8 } from 'node:buffer';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { epochMs, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import type { Engine } from '../engine.js';
import { IdempotencyError } from '../errors.js';
import { ERASED_FINGERPRINT } from './lifecycle.js';
import type { RecordIdentity, StoredHeaders, StoredResponse } from '../codec/record-codec.js';
import { keyBytes, scopeBytes } from '../codec/record-key.js';
import { EXPIRED, LAPSED, matching } from '../store/key-table.js';
import { nameOf, type RecordKey } from '../store/records.js';
import type { KeyAddress, KeyDetails, KeyPage, KeyQuery, KeyState, ResolvedResponse } from './key-details.js';

const MAX_PAGE = 1000;

/** No index finds unknown outcomes, which spares every request its upkeep. They are found by stretches. */
const SCAN_ROWS = 20_000;

const UNFINISHED = sql`(state<>'completed' AND ${LAPSED})`;
const UNKNOWN = sql`(${UNFINISHED} AND NOT resumable)`;

/** No attempt has this token, so an owner that wakes up is fenced off. */
const NO_OWNER = Buffer.alloc(16);

interface Row extends RecordIdentity {
  state: KeyState;
  attempt: number;
  createdAt: string;
  endedAt: string;
  expiresAt: string;
  steps: Buffer | null;
  response: Buffer | null;
}

/** Reads and settles keys from outside any attempt. */
export class Operator {
  constructor(private readonly engine: Engine) {}

  async inspect(address: KeyAddress): Promise<KeyDetails | undefined> {
    const [row] = await this.select(matching([recordKeyOf(address)]), 1);
    return row && this.detailsOf(row);
  }

  async inspectMany(addresses: readonly KeyAddress[]): Promise<(KeyDetails | undefined)[]> {
    if (addresses.length > MAX_PAGE) throw new RangeError(`At most ${MAX_PAGE} keys can be read at once`);
    const keys = addresses.map(recordKeyOf);
    const rows = keys.length > 0 ? await this.select(matching(keys), keys.length) : [];
    const found = new Map(rows.map((row) => [nameOf(row), this.detailsOf(row)]));
    return keys.map((key) => found.get(nameOf(key)));
  }

  async list({ scope, cursor, limit = 100 }: KeyQuery, unknownOnly: boolean): Promise<KeyPage> {
    if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE)
      throw new RangeError(`limit must be 1 to ${MAX_PAGE}`);
    const inScope = scope === undefined ? sql`TRUE` : sql`scope=${scopeBytes(scope)}`;
    const rows: Row[] = [];
    let from: RecordKey | undefined = parseCursor(cursor);
    while (from && rows.length < limit) {
      const rest: Sql = sql`${inScope} AND ${after(from)}`;
      const until: RecordKey | undefined = unknownOnly ? await this.endOfStretch(rest) : undefined;
      const stretch = until ? sql`${rest} AND NOT ${after(until)}` : rest;
      rows.push(
        ...(await this.select(unknownOnly ? sql`${stretch} AND ${UNKNOWN}` : stretch, limit - rows.length)),
      );
      from = until;
    }
    const last = rows[limit - 1];
    return {
      keys: rows.map((row) => this.detailsOf(row)),
      cursor: last && `${last.scope.toString('base64url')}.${last.key.toString('base64url')}`,
    };
  }

  async free(address: KeyAddress): Promise<boolean> {
    const { database, table } = this.engine;
    const where = sql`${matching([recordKeyOf(address)])} AND ${UNFINISHED} AND NOT ${EXPIRED}`;
    return (await database.write(sql`DELETE FROM ${table.name} WHERE ${where}`)) === 1;
  }

  async resolve(address: KeyAddress, resolved: ResolvedResponse): Promise<boolean> {
    const response = toStoredResponse(resolved);
    const { maxResponseBytes } = this.engine.settings;
    if (response.body.length > maxResponseBytes)
      throw new RangeError(`The body may have ${maxResponseBytes} bytes`);
    return this.overwrite(address, UNFINISHED, response, sql`fingerprint`);
  }

  erase(address: KeyAddress): Promise<boolean> {
    const response: StoredResponse = { status: 410, headers: {}, body: Buffer.alloc(0), omitted: 'erased' };
    return this.overwrite(address, LAPSED, response, ERASED_FINGERPRINT);
  }

  private async overwrite(
    address: KeyAddress,
    when: Sql,
    response: StoredResponse,
    fingerprint: Sql | Buffer,
  ) {
    const { database, table, codec } = this.engine;
    const record = matching([recordKeyOf(address)]);
    const [row] = await this.select(record, 1);
    if (!row) return false;
    const changed = await database.write(sql`
      UPDATE ${table.name}
      SET lease_until=LEAST(lease_until,${NOW}), state='completed', owner=${NO_OWNER}, steps=NULL,
        fingerprint=${fingerprint}, response=${codec.encodeResponse(row, response)}
      WHERE ${record} AND execution_id=${row.executionId} AND ${when}`);
    return changed === 1;
  }

  private async endOfStretch(where: Sql): Promise<RecordKey | undefined> {
    const [row] = await this.engine.database.rows<RecordKey>(sql`
      SELECT scope, idempotency_key \`key\` FROM ${this.engine.table.name} FORCE INDEX (PRIMARY)
      WHERE ${where} ORDER BY scope, idempotency_key LIMIT 1 OFFSET ${SCAN_ROWS}`);
    return row;
  }

  private select(where: Sql, limit: number): Promise<Row[]> {
    return this.engine.database.rows<Row>(sql`
      SELECT scope, idempotency_key \`key\`, execution_id executionId, attempt, steps, response,
        CASE WHEN state='completed' THEN 'completed' WHEN ${UNKNOWN} THEN 'unknown'
          WHEN ${UNFINISHED} THEN 'resumable' ELSE 'running' END state,
        ${epochMs(sql`created_at`)} createdAt, ${epochMs(sql`lease_until`)} endedAt, ${epochMs(sql`expires_at`)} expiresAt
      FROM ${this.engine.table.name} FORCE INDEX (PRIMARY)
      WHERE ${where} AND NOT ${EXPIRED} ORDER BY scope, idempotency_key LIMIT ${limit}`);
  }

  private detailsOf(row: Row): KeyDetails {
    const details: KeyDetails = {
      scope: row.scope.toString(),
      key: isUtf8(row.key) ? row.key.toString() : row.key,
      state: row.state,
      executionId: uuidFromBytes(row.executionId),
      attempts: row.attempt,
      createdAt: new Date(Number(row.createdAt)),
      endedAt: row.state === 'running' ? undefined : new Date(Number(row.endedAt)),
      expiresAt: new Date(Number(row.expiresAt)),
      steps: new Map(),
      unreadable: false,
    };
    try {
      details.steps = this.engine.codec.decodeSteps(row, row.steps);
      if (row.response) details.response = this.engine.codec.decodeResponse(row, row.response);
    } catch (error) {
      if (!(error instanceof IdempotencyError)) throw error;
      details.unreadable = true;
    }
    return details;
  }
}

function recordKeyOf({ scope, key }: KeyAddress): RecordKey {
  return { scope: scopeBytes(scope), key: keyBytes(key) };
}

function after({ scope, key }: RecordKey): Sql {
  return sql`(scope>${scope} OR scope=${scope} AND idempotency_key>${key})`;
}

function parseCursor(cursor = ''): RecordKey {
  const [scope = '', key = ''] = cursor.split('.');
  return { scope: Buffer.from(scope, 'base64url'), key: Buffer.from(key, 'base64url') };
}

function toStoredResponse({ status, headers = {}, body }: ResolvedResponse): StoredResponse {
  if (!Number.isInteger(status) || status < 200 || status > 599)
    throw new RangeError('status must be 200 to 599');
  const stored: StoredHeaders = {};
  const isBytes = body === undefined || Buffer.isBuffer(body);
  if (!isBytes)
    stored['content-type'] = `${typeof body === 'string' ? 'text/plain' : 'application/json'}; charset=utf-8`;
  for (const [name, value] of Object.entries(headers)) {
    validateHeaderName(name);
    validateHeaderValue(name, String(value));
    stored[name.toLowerCase()] = value;
  }
  const bytes = isBytes
    ? (body ?? Buffer.alloc(0))
    : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  return { status, headers: stored, body: bytes };
}
