// Runs generated handlers bare, decorated, and in one plain transaction. PROGRAMS sets how many, and SEED which.
import { createConnection, type Connection } from 'mysql2/promise';
import { Random } from '../faults/storm/random.js';
import { seed } from '../property/seed.js';
import { newKey } from '../support/library-app.js';
import { useBank } from './bank.js';
import { generate, runAsApp, runAsReference, type Program } from './programs.js';
import { fail } from './shop.js';

const count = Number(process.env.PROGRAMS ?? 150);
const bank = useBank({ storage: { multipleStatements: true } });
const UNTOUCHED = { seats: [], balances: [1000, 1000] };

let reference: Connection;
beforeAll(async () => void (reference = await createConnection(bank.held.database.url)));
afterAll(() => reference.end());

/** The committed rows. It also empties the tables for the next run. */
async function takeRows() {
  const rows = { seats: await bank.seats(), balances: await bank.balances() };
  if (rows.seats.length > 0 || rows.balances.some((balance) => balance !== 1000)) await bank.reset();
  return rows;
}

async function inOneTransaction({ steps }: Program) {
  await reference.query('BEGIN');
  const answer = await runAsReference(reference, steps);
  await reference.query('COMMIT');
  return { answer, rows: await takeRows() };
}

async function through(path: string, script, tries = 1) {
  bank.script = script;
  bank.runs = bank.logged.length = 0;
  const key = newKey();
  let response = await bank.send(path, { key });
  while (--tries > 0) response = await bank.send(path, { key });
  const refusal = bank.logged.map((line) => /was refused: (.*?)[,.]/.exec(line)?.[1]).find(Boolean);
  return { answer: response.status === 201 ? response.json : undefined, rows: await takeRows(), refusal };
}

/** Fails the first try at the program's `fault` step, and sends the call three times. */
async function withFault(program: Program) {
  let leftover: Promise<unknown> | undefined;
  const script = async () => {
    if (bank.runs > 1)
      return (
        leftover?.catch(String).then(() => runAsApp(bank, program.steps)) ?? runAsApp(bank, program.steps)
      );
    return new Promise((resolve, reject) => {
      const fault = async (manager) => {
        if (program.fault === 'throw') fail(500);
        // The rest of the program goes on, as another branch of a Promise.all would.
        if (program.fault === 'branch') return reject(new Error('a passing error'));
        const [{ id }] = await manager.query('SELECT CONNECTION_ID() id');
        await bank.query(`KILL ${Number(id)}`);
      };
      leftover = runAsApp(bank, program.steps, fault).then(resolve, reject);
    });
  };
  return through(program.path, script, 3);
}

it(
  `${count} programs have the rows and the answer of one transaction or are refused, and no retry writes twice`,
  async () => {
    const tally = new Map<string, number>();
    for (let index = 0; index < count; index++) {
      const program = generate(new Random(seed, `program ${index}`));
      const check = (actual, expected) =>
        expect({ index, program, ...actual }).toEqual({ index, program, ...expected });
      const script = () => runAsApp(bank, program.steps);
      const { refusal, ...decorated } = await through(program.path, script);
      const verdict = refusal?.replace(/\b[A-Z]{4,}( [A-Z]+)?\b(?= transaction|$)/g, 'LEVEL') ?? 'succeeded';
      tally.set(verdict, (tally.get(verdict) ?? 0) + 1);
      const { refusal: _, ...retried } = await withFault(program);

      if (program.hasEnder) {
        check(
          { answers: [decorated.answer, retried.answer], isRefused: !!refusal },
          { answers: [undefined, undefined], isRefused: true },
        );
        check({ seats: retried.rows.seats }, { seats: [...new Set(retried.rows.seats)] });
        continue;
      }
      const expected = await inOneTransaction(program);
      const refused = { answer: undefined, rows: UNTOUCHED };
      check(decorated, refusal ? refused : expected);
      check(retried, retried.answer || !refusal ? expected : refused);
      // What bare code reads depends on which connection asks, and its branches can deadlock. But a success must leave
      // the same rows.
      const bare = refusal ? undefined : await through('/bare', script);
      if (bare?.answer) check({ rows: bare.rows }, { rows: decorated.rows });
    }
    if (process.env.PROGRAMS) process.stderr.write(`${JSON.stringify(Object.fromEntries(tally), null, 2)}\n`);
    expect(tally.get('succeeded')).toBeGreaterThan(count / 2);
  },
  Math.max(120_000, count * 1000),
);
