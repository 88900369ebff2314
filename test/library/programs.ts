// Generates handler programs, and runs them through TypeORM or, as the reference, in one plain MySQL transaction.
import type { Connection } from 'mysql2/promise';
import { Propagation, runInTransaction } from 'typeorm-transactional';
import type { Random } from '../faults/storm/random.js';
import { Account, Booking, type useBank } from './bank.js';

const WRITES = ['save', 'insert', 'raw', 'builder', 'runner', 'procedure'] as const;
const SIMPLE = [
  'count',
  'sum',
  'add',
  'debit',
  'badRegex',
  'failedSave',
  'insertId',
  'variable',
  'rowCount',
  'namedLock',
] as const;
const NESTINGS = [
  'dataSource.transaction',
  'a query runner',
  'typeorm-transactional',
  '@nestjs-cls/transactional',
];
const LEVELS = [undefined, undefined, 'READ COMMITTED', 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];
const ENDERS = [
  'BEGIN /* x */',
  'SET LOCAL autocommit=1',
  'CALL commits()',
  'CALL rolls_back()',
  'DO 1; COMMIT',
];

export type Step =
  | { kind: (typeof WRITES)[number] | (typeof SIMPLE)[number] | 'elsewhere' | 'independent'; seat: number }
  | { kind: 'ender'; text: string }
  | { kind: 'transaction' | 'savepoint'; nesting: string; level?: string; rollsBack: boolean; steps: Step[] }
  | { kind: 'parallel'; steps: Step[] }
  | { kind: 'fault' };

export interface Program {
  path: string;
  steps: Step[];
  /** It has a statement that ends a transaction, so the reference cannot run it. */
  hasEnder: boolean;
  /** What happens at its `fault` step on the first try of the run with a fault. */
  fault: 'throw' | 'kill' | 'branch';
}

export function generate(random: Random): Program {
  let seat = 0;
  let hasEnder = false;
  const lists: Step[][] = [];
  const several = (most: number, make: () => Step) => Array.from({ length: 1 + random.below(most) }, make);
  const leaf = (kinds: readonly string[]) => ({ kind: random.pick(kinds), seat: ++seat }) as Step;
  const transaction = (kind, make: (nesting: string) => Step, nesting = random.pick(NESTINGS)): Step => {
    const steps = several(3, () => make(nesting));
    return { kind, nesting, level: random.pick(LEVELS), rollsBack: random.percent(30), steps };
  };
  const inside = (nesting: string): Step => {
    if (random.percent(10)) return transaction('savepoint', () => leaf(['save', 'raw', 'add', 'debit']));
    if (random.percent(10)) return leaf([nesting === 'typeorm-transactional' ? 'independent' : 'elsewhere']);
    return leaf([
      ...WRITES.filter((kind) => kind !== 'runner'),
      'count',
      'sum',
      'add',
      'add',
      'debit',
      'badRegex',
    ]);
  };
  // The branches commute, so that their order does not decide the rows or the answer.
  const branch = () =>
    random.percent(35)
      ? transaction('transaction', () => leaf(['save', 'raw', 'add']))
      : leaf([...WRITES, 'failedSave', 'insertId', 'variable']);
  const steps = several(4, (): Step => {
    if (random.percent(25)) {
      const nested = transaction('transaction', inside) as Step & { steps: Step[]; rollsBack: boolean };
      if (!nested.rollsBack) lists.push(nested.steps);
      return nested;
    }
    if (random.percent(15)) return { kind: 'parallel', steps: [branch(), ...several(2, branch)] };
    if (random.percent(4) && (hasEnder = true)) return { kind: 'ender', text: random.pick(ENDERS) };
    return leaf([...WRITES, ...SIMPLE]);
  });
  const list = random.pick([steps, ...lists]);
  list.splice(random.below(list.length + 1), 0, { kind: 'fault' });
  const path = random.pick(['/transactional', '/transactional', '/committed', '/repeatable']);
  return { path, steps, hasEnder, fault: random.pick(['throw', 'kill', 'branch'] as const) };
}

class RolledBack extends Error {}

const INSERT = 'INSERT INTO bookings (seat) VALUES (?)';

/** Runs the steps as an app would, and resolves to what they have read. */
export async function runAsApp(
  bank: ReturnType<typeof useBank>,
  all: Step[],
  fault = async (_manager) => {},
) {
  const one = async (on, text: string) => Number(Object.values((await on.query(text))[0])[0]);
  const each = async (steps: Step[], manager) => {
    const answers: unknown[] = [];
    for (const step of steps) answers.push((await run(step, manager)) ?? null);
    return answers;
  };
  const nested = (step, begin: (work) => Promise<unknown>) =>
    begin(async (inner) => {
      const answers = await each(step.steps, inner);
      return step.rollsBack ? Promise.reject(new RolledBack()) : answers;
    }).catch((error) => (error instanceof RolledBack ? null : Promise.reject(error)));
  const expecting = (code: RegExp) => (error) => (code.test(error.code) ? undefined : Promise.reject(error));
  const nothing = () => undefined;

  async function run(step: Step, manager): Promise<unknown> {
    const seat = step['seat'];
    switch (step.kind) {
      case 'save':
        return manager.save(Booking, { seat }).then(nothing);
      case 'insert':
        return manager.getRepository(Booking).insert({ seat }).then(nothing);
      case 'raw':
        return manager.query(INSERT, [seat]).then(nothing);
      case 'builder':
        return manager.createQueryBuilder().insert().into(Booking).values({ seat }).execute().then(nothing);
      case 'runner':
        return bank.onRunner((runner) => runner.manager.save(Booking, { seat }).then(nothing), 'master');
      case 'procedure':
        return manager.query('CALL books(?)', [seat]).then(nothing);
      case 'elsewhere':
        return bank.bookings().insert({ seat }).then(nothing);
      case 'independent': {
        const propagation = seat % 2 ? Propagation.REQUIRES_NEW : Propagation.NOT_SUPPORTED;
        return runInTransaction(() => bank.bookings().insert({ seat }).then(nothing), { propagation });
      }
      case 'count':
        return manager.count(Booking);
      case 'sum':
        return one(manager, 'SELECT SUM(balance) FROM accounts');
      case 'add': {
        const where = seat % 2 ? { id: 2 } : { name: 'bob' };
        const lock = manager.queryRunner && { mode: 'pessimistic_write' };
        const { balance } = await manager.findOne(Account, { where, lock });
        return manager.update(Account, 2, { balance: balance + 10 }).then(nothing);
      }
      case 'debit':
        return manager.query('SELECT debit()').then(nothing);
      case 'badRegex':
        return manager.query(`SELECT 'a' REGEXP '('`).catch(expecting(/REGEXP/));
      case 'failedSave': {
        const rows = [manager.create(Booking, { seat }), manager.create(Booking, { seat: 2 ** 40 })];
        return manager.save(rows, { chunk: 1 }).catch(expecting(/OUT_OF_RANGE/));
      }
      case 'insertId':
      case 'rowCount':
        return bank.onRunner(async (runner) => {
          await runner.query(INSERT, [seat]);
          const isCount = step.kind === 'rowCount';
          const value = await one(runner, isCount ? 'SELECT ROW_COUNT()' : 'SELECT LAST_INSERT_ID()');
          return isCount ? seat * value : one(runner, `SELECT seat FROM bookings WHERE id=${value}`);
        });
      case 'variable':
        return bank.onRunner(async (runner) => {
          await runner.query('SET @seat=?', [seat]);
          await runner.query('INSERT INTO bookings (seat) VALUES (@seat)');
        });
      case 'namedLock':
        return bank.onRunner(async (runner) => {
          await runner.query('SELECT GET_LOCK(DATABASE(), 10)');
          await runner.query(INSERT, [seat]).finally(() => runner.query('SELECT RELEASE_LOCK(DATABASE())'));
        });
      case 'ender':
        return manager.query(step.text).then(nothing);
      case 'transaction':
        return nested(step, (work) => bank.nestings[step.nesting]!(work, step.level));
      case 'savepoint':
        return nested(step, (work) => manager.transaction(work));
      case 'parallel':
        return Promise.all(step.steps.map(async (branch) => (await run(branch, manager)) ?? null));
      case 'fault':
        return fault(manager);
    }
  }
  return each(all, bank.dataSource.manager);
}

/** The same steps, in order, in the one transaction that is open on `connection`. */
export async function runAsReference(connection: Connection, steps: Step[], depth = 0): Promise<unknown[]> {
  const one = async (text: string) => Number(Object.values((await connection.query(text))[0][0])[0]);
  const write = (text: string) => connection.query(text).then(() => undefined);
  const run = async (step: Step) => {
    if (step.kind === 'parallel') return runAsReference(connection, step.steps, depth);
    if ('steps' in step) {
      await connection.query(`SAVEPOINT s${depth}`);
      const answers = await runAsReference(connection, step.steps, depth + 1);
      return step.rollsBack ? write(`ROLLBACK TO s${depth}`) : answers;
    }
    if (step.kind === 'count') return one('SELECT COUNT(*) FROM bookings');
    if (step.kind === 'sum') return one('SELECT SUM(balance) FROM accounts');
    if (step.kind === 'add') return write('UPDATE accounts SET balance=balance+10 WHERE id=2');
    if (step.kind === 'debit') return write('SELECT debit()');
    if (!('seat' in step) || step.kind === 'badRegex' || step.kind === 'failedSave') return undefined;
    await connection.query(INSERT, [step.seat]);
    return step.kind === 'insertId' || step.kind === 'rowCount' ? step.seat : undefined;
  };
  const answers: unknown[] = [];
  for (const step of steps) answers.push((await run(step)) ?? null);
  return answers;
}
