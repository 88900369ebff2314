import { Column, Entity, PrimaryColumn } from 'typeorm';
import { alterBesideTraffic } from '../../shared/mysql/alter.js';
import { bigintColumn } from '../../shared/mysql/bigint-column.js';
import { migration } from '../../shared/mysql/migrate.js';
import { AccountRow } from './billing.entities.js';

/** `refused`: the vendor said that it did nothing. `in_doubt`: the attempt was cut off before it could count. */
export const VENDOR_OUTCOMES = ['settled', 'unknown', 'failed', 'refused', 'in_doubt'] as const;
export type VendorOutcome = (typeof VENDOR_OUTCOMES)[number];

/** Requests to vendors, by UTC day. One that several calls shared counts for the account that began it. */
@Entity('daily_vendor_calls')
export class DailyVendorCalls extends AccountRow {
  @PrimaryColumn({ type: 'date', utc: true })
  day!: string;

  @PrimaryColumn({ type: 'varchar', length: 64 })
  vendor!: string;

  @PrimaryColumn({ type: 'varchar', length: 64 })
  product!: string;

  @PrimaryColumn({ type: 'varchar', length: 16 })
  outcome!: VendorOutcome;

  @Column(bigintColumn('calls'))
  calls!: bigint;
}

export const CreateVendorCalls = migration(
  'create_vendor_calls_1798848001003',
  async (runner) => {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS daily_vendor_calls (
        account_id INT UNSIGNED NOT NULL,
        day DATE NOT NULL,
        vendor VARCHAR(64) NOT NULL,
        product VARCHAR(64) NOT NULL,
        outcome VARCHAR(16) NOT NULL,
        calls BIGINT NOT NULL,
        PRIMARY KEY (account_id, day, vendor, product, outcome)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    if (!(await runner.hasColumn('holds', 'call_plan')))
      await alterBesideTraffic(runner, 'ALTER TABLE holds ADD call_plan TEXT NULL');
  },
  async (runner) => {
    await runner.query('DROP TABLE IF EXISTS daily_vendor_calls');
    await runner.query('ALTER TABLE holds DROP call_plan');
  },
);
