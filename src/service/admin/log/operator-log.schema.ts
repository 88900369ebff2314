import {
  Column,
  Entity,
  Index,
  PrimaryGeneratedColumn,
  type MigrationInterface,
  type QueryRunner,
} from 'typeorm';

/** One thing that an operator did. Rows are only ever added. */
@Entity('operator_log')
export class OperatorLogRow {
  @PrimaryGeneratedColumn({ type: 'int', unsigned: true })
  number!: number;

  /** Unlike the number, it is never given out again after a restore. */
  @Index('by_id', { unique: true })
  @Column({ type: 'char', length: 36 })
  id!: string;

  @Column({ name: 'created_at', type: 'datetime', precision: 3 })
  createdAt!: Date;

  @Column({ type: 'varchar', length: 255 })
  actor!: string;

  @Column({ type: 'varchar', length: 32 })
  action!: string;

  @Column({ name: 'account_id', type: 'int', unsigned: true, nullable: true })
  accountId!: number | null;

  /** JSON. */
  @Column({ type: 'longtext' })
  details!: string;
}

export class CreateOperatorLog implements MigrationInterface {
  readonly name = 'create_operator_log_1798848001002';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS operator_log (
        number INT UNSIGNED NOT NULL AUTO_INCREMENT,
        id CHAR(36) NOT NULL,
        created_at DATETIME(3) NOT NULL,
        actor VARCHAR(255) NOT NULL,
        action VARCHAR(32) NOT NULL,
        account_id INT UNSIGNED NULL,
        details LONGTEXT NOT NULL,
        PRIMARY KEY (number),
        UNIQUE KEY by_id (id)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE IF EXISTS operator_log');
  }
}
