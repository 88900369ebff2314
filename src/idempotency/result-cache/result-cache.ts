import type { Sealer } from '../../shared/encryption/sealer.js';
import { sha256 } from '../../shared/encryption/sha256.js';
import { Batcher } from '../../shared/mysql/batcher.js';
import type { Database, Log } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { fromNow, identifier, matchPairs, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { sweep } from '../../shared/mysql/sweep.js';

const MAX_PRODUCT_BYTES = 191;
const MAX_VALUE_BYTES = 64 * 1024;
const PRIMARY_KEY = [sql`identifier_hash`, sql`product`] as const;

interface Slot {
  /** Identifiers are stored hashed, so they may have any length and do not show in the table. */
  hash: Buffer;
  product: string;
}

interface Entry extends Slot {
  value: Buffer;
  ttlMs: number;
}

function hashOf(text: string): Buffer {
  if (!text.isWellFormed()) throw new TypeError('The identifier is not well-formed Unicode');
  return sha256(text);
}

function slotOf(product: string, id: string): Slot {
  if (!product || !product.isWellFormed() || Buffer.byteLength(product) > MAX_PRODUCT_BYTES) {
    throw new RangeError(`A product's name must be 1 to ${MAX_PRODUCT_BYTES} bytes of Unicode`);
  }
  return { hash: hashOf(id), product };
}

function nameOf({ hash, product }: Slot): string {
  return hash.toString('latin1') + product;
}

/** Settled results by product and identifier, shared by all instances. Values are JSON. */
export class ResultCache {
  private readonly table: Sql;
  private readonly reads = new Batcher({ name: 'cache_read', run: (slots: Slot[]) => this.read(slots) });
  private readonly writes = new Batcher({
    name: 'cache_write',
    run: (entries: Entry[]) => this.write(entries),
    bytesOf: (entry) => entry.value.length,
  });

  constructor(
    private readonly database: Database,
    private readonly sealer: Sealer,
    private readonly log: Log,
    tablePrefix: string,
  ) {
    this.table = identifier(`${tablePrefix}results`);
  }

  /** A result that is absent, expired or unreadable is a miss. */
  async get<T = unknown>(product: string, id: string): Promise<T | undefined> {
    const slot = slotOf(product, id);
    try {
      const stored = await this.reads.submit(slot);
      return stored && (JSON.parse(this.sealer.open(stored, [slot.hash, product]).toString()) as T);
    } catch (error) {
      return this.degrade('read', error);
    }
  }

  /** A result that cannot be written is only not cached. A bad argument throws. */
  async set(product: string, id: string, value: unknown, ttlMs: number): Promise<void> {
    const slot = slotOf(product, id);
    if (!(ttlMs > 0 && ttlMs <= 1e12)) throw new RangeError('ttlMs must be above 0 and at most 1e12');
    const text = JSON.stringify(value) as string | undefined;
    if (text === undefined) throw new TypeError('A cached result must be a JSON value');
    const json = Buffer.from(text);
    if (json.length > MAX_VALUE_BYTES) {
      throw new RangeError(`A cached result may have ${MAX_VALUE_BYTES} bytes of JSON, not ${json.length}`);
    }
    try {
      await this.writes.submit({ ...slot, value: this.sealer.seal([json], [slot.hash, product]), ttlMs });
    } catch (error) {
      this.degrade('write', error);
    }
  }

  /** Removes an identifier's result for one product, or for all. Resolves to the number removed. */
  delete(id: string, product?: string): Promise<number> {
    const only = product === undefined ? sql`` : sql`AND product=${product}`;
    return this.database.write(sql`DELETE FROM ${this.table} WHERE identifier_hash=${hashOf(id)} ${only}`);
  }

  /** Deletes one batch of expired results, and says whether more are waiting. The module calls this. */
  sweep(): Promise<boolean> {
    return sweep(this.database, {
      table: this.table,
      primaryKey: PRIMARY_KEY,
      expired: sql`expires_at<=${NOW}`,
    });
  }

  private async read(slots: Slot[]): Promise<(Buffer | undefined)[]> {
    const rows = await this.database.rows<{ hash: Buffer; product: Buffer; value: Buffer }>(sql`
      SELECT identifier_hash hash, product, value FROM ${this.table} FORCE INDEX (PRIMARY)
      WHERE ${matchPairs(PRIMARY_KEY, slots, ({ hash, product }) => [hash, product])} AND expires_at>${NOW}`);
    const found = new Map(
      rows.map(({ hash, product, value }) => [nameOf({ hash, product: product.toString() }), value]),
    );
    return slots.map((slot) => found.get(nameOf(slot)));
  }

  private async write(entries: Entry[]): Promise<undefined[]> {
    const rows = entries
      .toSorted((a, b) => a.hash.compare(b.hash))
      .map(({ hash, product, value, ttlMs }) => sql`(${hash},${product},${value},${fromNow(ttlMs)})`);
    await this.database.write(sql`
      INSERT INTO ${this.table} (identifier_hash, product, value, expires_at) VALUES ${rows}
      ON DUPLICATE KEY UPDATE value=VALUES(value), expires_at=VALUES(expires_at)`);
    return [];
  }

  private degrade(action: string, error: unknown): undefined {
    if (error instanceof DatabaseUnavailableError) return;
    // A JSON error would quote the value.
    this.log.error(
      `Could not ${action} a cached result: ${error instanceof SyntaxError ? error.name : describeError(error)}`,
    );
  }
}
