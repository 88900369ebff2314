import { Column, Entity, Index, PrimaryColumn } from 'typeorm';
import { bigintColumn } from '../../shared/mysql/bigint-column.js';

export const ENTRY_KINDS = ['top_up', 'charge', 'refund', 'adjustment'] as const;
export type EntryKind = (typeof ENTRY_KINDS)[number];

/** The account comes first in every primary key, so that the tables can shard by it. */
export abstract class AccountRow {
  @PrimaryColumn({ name: 'account_id', type: 'int', unsigned: true })
  accountId!: number;
}

/** Funds set aside for one execution, until it is charged or its time is up. */
@Entity('holds')
export class Hold extends AccountRow {
  @PrimaryColumn({ name: 'execution_id', type: 'varbinary', length: 36 })
  executionId!: Buffer;

  @Column(bigintColumn('amount'))
  amount!: bigint;

  @Column({ name: 'expires_at', type: 'datetime', precision: 3 })
  expiresAt!: Date;

  /** A `CallPlan` in JSON, if the execution may call a vendor. */
  @Column({ name: 'call_plan', type: 'text', nullable: true })
  callPlan!: string | null;
}

/** Entries are only ever added, though erasing removes a key. Their numbers have no gaps, so a missing one shows. */
@Entity('ledger')
@Index('once', ['accountId', 'reference', 'product', 'kind'], { unique: true })
@Index('by_key', ['accountId', 'idempotencyKey'])
export class LedgerEntry extends AccountRow {
  @Column({ ...bigintColumn('number'), primary: true })
  number!: bigint;

  @Column({ type: 'enum', enum: ENTRY_KINDS })
  kind!: EntryKind;

  /** Negative for a charge. */
  @Column(bigintColumn('amount'))
  amount!: bigint;

  @Column(bigintColumn('balance_after'))
  balanceAfter!: bigint;

  /** The execution's id for a charge or a refund, and the operator's reference for any other entry. */
  @Column({ type: 'varbinary', length: 191 })
  reference!: Buffer;

  @Column({ type: 'varchar', length: 64 })
  product!: string;

  @Column({ type: 'boolean' })
  cached!: boolean;

  @Column({ name: 'idempotency_key', type: 'varbinary', length: 191, nullable: true })
  idempotencyKey!: Buffer | null;

  /** A charge's key lasts until then at least, whatever the retention is changed to later. */
  @Column({ name: 'kept_until', type: 'datetime', precision: 3, nullable: true })
  keptUntil!: Date | null;

  @Column({ name: 'created_at', type: 'datetime', precision: 3 })
  createdAt!: Date;

  /** Why an adjustment was made. */
  @Column({ type: 'varchar', length: 191, nullable: true })
  reason!: string | null;

  /** The API key that made the call of a charge or a refund. */
  @Column({ name: 'api_key_id', type: 'int', unsigned: true, nullable: true })
  apiKeyId!: number | null;

  /** Who gave a charge's result, though it may have come from the cache. */
  @Column({ type: 'varchar', length: 64, nullable: true })
  vendor!: string | null;
}

/** The ledger's charges and refunds, summed by UTC day in the transactions that make them. */
abstract class DailySums extends AccountRow {
  @PrimaryColumn({ type: 'date', utc: true })
  day!: string;

  @Column(bigintColumn('calls'))
  calls!: bigint;

  @Column(bigintColumn('cache_hits'))
  cacheHits!: bigint;

  @Column(bigintColumn('charged'))
  charged!: bigint;

  @Column(bigintColumn('refunded'))
  refunded!: bigint;
}

@Entity('daily_usage')
export class DailyUsage extends DailySums {
  @PrimaryColumn({ type: 'varchar', length: 64 })
  product!: string;
}

/** It leaves out the entries that name no API key. */
@Entity('daily_key_usage')
export class DailyKeyUsage extends DailySums {
  @PrimaryColumn({ name: 'api_key_id', type: 'int', unsigned: true })
  apiKeyId!: number;
}
