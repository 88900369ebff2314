import { Column, Entity, ForeignKey, Index, PrimaryGeneratedColumn, VirtualColumn } from 'typeorm';
import { NOW, sql } from '../../shared/mysql/sql.js';
import { Account } from './account.entity.js';

export const IS_ACTIVE = sql`(revoked_at IS NULL OR revoked_at>${NOW})`;

@Entity('api_keys')
export class ApiKey {
  @PrimaryGeneratedColumn({ type: 'int', unsigned: true })
  id!: number;

  @ForeignKey(() => Account, { name: 'api_key_account' })
  @Column({ name: 'account_id', type: 'int', unsigned: true })
  accountId!: number;

  @Index('by_hash', { unique: true })
  @Column({ type: 'binary', length: 32 })
  hash!: Buffer;

  /** The key's last characters, by which its owner can tell it from others. */
  @Column({ type: 'char', length: 4 })
  hint!: string;

  @Column({ name: 'created_at', type: 'datetime', precision: 3 })
  createdAt!: Date;

  /** The key stops working at this time. It is in the future while a rotated key has time left. */
  @Column({ name: 'revoked_at', type: 'datetime', precision: 3, nullable: true })
  revokedAt!: Date | null;

  @Column({ type: 'varchar', length: 191, nullable: true })
  name!: string | null;

  @Column({ type: 'boolean', default: false })
  test!: boolean;

  /** By the database's clock. */
  @VirtualColumn({
    type: 'bigint',
    query: () => `SELECT ${IS_ACTIVE.text}`,
    transformer: { from: (flag) => Number(flag) === 1, to: Number },
  })
  active!: boolean;
}
