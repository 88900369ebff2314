import { Column, Entity, PrimaryColumn, type MigrationInterface, type QueryRunner } from 'typeorm';
import { bigintColumn } from '../../../shared/mysql/bigint-column.js';

/** The replays that one process served on one UTC day. */
@Entity('daily_replays')
export class DailyReplays {
  @PrimaryColumn({ type: 'date', utc: true })
  day!: string;

  @PrimaryColumn({ name: 'process_id', type: 'binary', length: 16 })
  processId!: Buffer;

  @Column(bigintColumn('replays'))
  replays!: bigint;

  /** What the replayed calls were charged when they ran. */
  @Column(bigintColumn('saved'))
  saved!: bigint;
}

export class CreateDailyReplays implements MigrationInterface {
  readonly name = 'create_daily_replays_1798761600004';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS daily_replays (
        day DATE NOT NULL,
        process_id BINARY(16) NOT NULL,
        replays BIGINT NOT NULL,
        saved BIGINT NOT NULL,
        PRIMARY KEY (day, process_id)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE IF EXISTS daily_replays');
  }
}
