import { validateHeaderName, validateHeaderValue } from 'node:http';
import { NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { orderedUuid } from '../../shared/mysql/uuid.js';
import { ERASED_FINGERPRINT, type StoredHeaders, type StoredResponse } from '../codec/record-codec.js';
import type { Engine } from '../engine.js';
import { LAPSED, matching } from '../store/key-table.js';
import type { KeyAddress, ResolvedResponse, SettleOptions } from './key-details.js';
import type { KeyReader, Row } from './key-reader.js';

/** An operator's changes to keys. Each write applies only if the row has not changed since it was read. */
export class Operator {
  constructor(
    private readonly engine: Engine,
    private readonly reader: KeyReader,
  ) {}

  async free(address: KeyAddress, { force = false }: SettleOptions): Promise<boolean> {
    const row = await this.reader.row(address);
    if (!row || (row.state === 'completed' && !this.holdsError(row))) return false;
    // A recovered key's work is done, and freeing it would let a retry do that work again.
    if (row.state === 'recovered' && !force) return false;
    return this.change(row, force, (where) => sql`DELETE FROM ${this.engine.table.name} WHERE ${where}`);
  }

  async cutOff(address: KeyAddress): Promise<boolean> {
    const row = await this.reader.row(address);
    return row?.storedState === 'running' && this.update(row, true, sql`state='suspended'`);
  }

  async resolve(
    address: KeyAddress,
    resolved: ResolvedResponse,
    { force = false }: SettleOptions,
  ): Promise<boolean> {
    const response = toStoredResponse(resolved);
    const { maxResponseBytes } = this.engine.settings;
    if (response.body.length > maxResponseBytes)
      throw new RangeError(`The body may have ${maxResponseBytes} bytes`);
    const row = await this.reader.row(address);
    return (
      row !== undefined &&
      row.state !== 'completed' &&
      this.update(row, force, this.completing(row, response))
    );
  }

  async erase(address: KeyAddress): Promise<boolean> {
    const row = await this.reader.row(address);
    const response: StoredResponse = { status: 410, headers: {}, body: Buffer.alloc(0), omitted: 'erased' };
    if (!row) return false;
    return this.update(
      row,
      false,
      sql`${this.completing(row, response)}, fingerprint=${ERASED_FINGERPRINT}, label=NULL`,
    );
  }

  private holdsError(row: Row): boolean {
    const { response } = this.reader.detailsOf(row);
    return response !== undefined && response.status >= 400 && response.omitted !== 'erased';
  }

  private completing(row: Row, response: StoredResponse): Sql {
    return sql`state='completed', steps=NULL, status=${response.status}, response=${this.engine.codec.encodeResponse(row, response)}`;
  }

  /** Also replaces the owner token, so that a paused owner which wakes up can write nothing more. */
  private update(row: Row, force: boolean, changes: Sql): Promise<boolean> {
    return this.change(
      row,
      force,
      (where) => sql`
      UPDATE ${this.engine.table.name} SET lease_until=LEAST(lease_until,${NOW}), owner=${orderedUuid()}, ${changes} WHERE ${where}`,
    );
  }

  private async change(row: Row, force: boolean, statement: (where: Sql) => Sql): Promise<boolean> {
    const { database, lapses } = this.engine;
    if (!force && row.storedState === 'running' && !(await lapses.isGone(row))) return false;
    const where = sql`${matching([row])} AND execution_id=${row.executionId} AND owner=${row.owner}
      AND state=${row.storedState} AND ${force || LAPSED}`;
    return (await database.write(statement(where))) === 1;
  }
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
