import { Column, Entity, Index, PrimaryColumn, type MigrationInterface, type QueryRunner } from 'typeorm';
import { bigintColumn } from '../../../shared/mysql/bigint-column.js';

/** The replays of one call that one process served. */
@Entity('call_replays')
export class CallReplays {
  @PrimaryColumn({ name: 'execution_id', type: 'varbinary', length: 36 })
  executionId!: Buffer;

  @PrimaryColumn({ name: 'process_id', type: 'binary', length: 16 })
  processId!: Buffer;

  @Column(bigintColumn('replays'))
  replays!: bigint;

  /** The number of the process's latest write to this row. */
  @Column(bigintColumn('batch'))
  batch!: bigint;

  @Column({ name: 'last_at', type: 'datetime', precision: 3 })
  lastAt!: Date;

  /** One retention period after the first replay, by when the call's key has expired. */
  @Index('by_expiry')
  @Column({ name: 'expires_at', type: 'datetime', precision: 3 })
  expiresAt!: Date;
}

export class CreateCallReplays implements MigrationInterface {
  readonly name = 'create_call_replays_1798848002000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS call_replays (
        execution_id VARBINARY(36) NOT NULL,
        process_id BINARY(16) NOT NULL,
        replays BIGINT NOT NULL,
        batch BIGINT NOT NULL,
        last_at DATETIME(3) NOT NULL,
        expires_at DATETIME(3) NOT NULL,
        PRIMARY KEY (execution_id, process_id),
        KEY by_expiry (expires_at)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE IF EXISTS call_replays');
  }
}
