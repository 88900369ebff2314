// The shop, with accounts, seats and stored routines, for handlers whose rows depend on locks and isolation.
import { Column, Entity, Index, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';
import { useShop } from './shop.js';

@Entity('accounts')
export class Account {
  @PrimaryColumn({ type: 'int' }) id!: number;
  @Column({ type: 'varchar', length: 16, unique: true }) name!: string;
  @Column({ type: 'int' }) balance!: number;
}

@Entity('bookings')
export class Booking {
  @PrimaryGeneratedColumn() id!: number;
  @Index() @Column({ type: 'int' }) seat!: number;
}

export const insertNote = (name: string) => `INSERT INTO notes (name) VALUES ('${name}')`;

const ROUTINES = [
  `CREATE FUNCTION debit() RETURNS INT DETERMINISTIC BEGIN UPDATE accounts SET balance=balance-1 WHERE id=1; RETURN 1; END`,
  `CREATE PROCEDURE books(seat INT) INSERT INTO bookings (seat) VALUES (seat)`,
  `CREATE PROCEDURE commits() COMMIT`,
  `CREATE PROCEDURE commits_slowly() BEGIN COMMIT; DO SLEEP(2); END`,
  `CREATE PROCEDURE rolls_back() BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION ROLLBACK; SIGNAL SQLSTATE '45000'; END`,
  `CREATE PROCEDURE starts_over() BEGIN ROLLBACK; INSERT INTO bookings (seat) VALUES (1); COMMIT; END`,
  `CREATE PROCEDURE unlocks() DO RELEASE_LOCK(DATABASE())`,
  `CREATE PROCEDURE debits_under_lock() BEGIN DO GET_LOCK(DATABASE(), 10); DO debit(); CALL unlocks(); END`,
  `CREATE PROCEDURE complains() SIGNAL SQLSTATE '45000'`,
];

export function useBank({ more = {}, ...setup }: Parameters<typeof useShop>[0] = {}) {
  const shop = useShop({
    poolSize: 10,
    ...setup,
    more: { ...more, entities: [Account, Booking, ...(more.entities ?? [])] },
  });
  const bank = Object.assign(shop, {
    accounts: () => shop.dataSource.getRepository(Account),
    bookings: () => shop.dataSource.getRepository(Booking),
    balances: async () =>
      (await shop.query('SELECT balance FROM accounts ORDER BY id')).map((row) => row.balance),
    seats: async () => (await shop.query('SELECT seat FROM bookings ORDER BY seat')).map((row) => row.seat),
    /** Gives `work` a query runner with no transaction. */
    async onRunner(work, mode?) {
      const runner = shop.dataSource.createQueryRunner(mode);
      try {
        return await work(runner);
      } finally {
        await runner.release();
      }
    },
    async reset() {
      await shop.query('DELETE FROM bookings');
      await shop.query(`REPLACE INTO accounts VALUES (1, 'ann', 1000), (2, 'bob', 1000)`);
    },
  });
  beforeAll(async () => {
    for (const routine of ROUTINES) await shop.query(routine);
  });
  beforeEach(() => bank.reset());
  return bank;
}

export const statusesOf = (answers: readonly { status: number }[]) => answers.map(({ status }) => status);
