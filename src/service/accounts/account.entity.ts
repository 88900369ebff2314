import { Column, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { bigintColumn } from '../../shared/mysql/bigint-column.js';

@Entity({ name: 'accounts', synchronize: false })
export class Account {
  @PrimaryGeneratedColumn({ type: 'int', unsigned: true })
  id!: number;

  @Column({ type: 'varchar', length: 191 })
  name!: string;

  @Column({ type: 'boolean' })
  suspended!: boolean;

  /** Paid calls per second. */
  @Column({ name: 'rate_limit', type: 'int', unsigned: true })
  rateLimit!: number;

  /** When the calls admitted so far will have been paid off at that rate, in nanoseconds since 1970. */
  @Column(bigintColumn('rate_debt_ns'))
  rateDebtNs!: bigint;

  /** The sum of the account's ledger. It includes what is held. */
  @Column(bigintColumn('balance'))
  balance!: bigint;

  @Column(bigintColumn('held'))
  held!: bigint;

  /** The number of the account's last ledger entry. */
  @Column(bigintColumn('entries'))
  entries!: bigint;

  @Column({ name: 'created_at', type: 'datetime', precision: 3 })
  createdAt!: Date;
}
