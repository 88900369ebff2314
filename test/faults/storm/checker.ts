import { parseMoney } from '../../../src/service/billing/money.js';
import { uuidFromBytes } from '../../../src/shared/mysql/uuid.js';
import type { Verification } from '../../../src/service/verification/verification.dto.js';
import { onceover } from '../../support/process.js';
import { until } from '../wait.js';
import { addBreach, type Breaches } from './breaches.js';
import type { Call, Callers } from './callers.js';
import { PRICES } from './outside.js';
import { checkMail, checkRows } from './shop-checker.js';
import type { World } from './world.js';

/** A process that dies this long after it left a request in doubt may have still been working on it. */
const EXCUSE_MS = 20_000;

function tally(names: Iterable<string>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}

/** Compares what callers saw, what reached the vendors and what is stored. Run it when all is calm. */
export async function check(world: World, callers: Callers, breaches: Breaches = {}): Promise<Breaches> {
  const calls = [...callers.calls];
  const checker = new Checker(world, calls, breaches);
  checker.answers();
  checker.handlers();
  await checker.records();
  await checker.vendorCalls();
  await checker.money();
  await checkRows(world, calls, breaches);
  await checkMail(world, calls, breaches);
  await checker.processes();
  return breaches;
}

class Checker {
  /** By execution id. */
  private readonly verifications = new Map<string, { call: Call; body: Verification }>();
  private readonly attempts = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly calls: Call[],
    private readonly breaches: Breaches,
  ) {}

  answers(): void {
    for (const call of this.calls) {
      const { key, answers, refusals, payloads, account, tenant } = call;
      if (answers.size > 1 || call.originals > 1) this.object('changed answer', key, [...answers.keys()]);
      if (call.lost) this.object('lost answer', key);
      if (refusals.has('gave_up') || (answers.size === 0 && !refusals.has('insufficient_funds')))
        this.object('stuck key', key, [...refusals]);
      for (const refusal of refusals) {
        const expected =
          refusal === 'gave_up' ||
          (refusal === 'idempotency_conflict' && payloads.length > 1) ||
          (refusal === 'insufficient_funds' && account!.credit < parseMoney('1000')) ||
          (refusal === 'idempotency_outcome_unknown' && !account && !tenant);
        if (!expected) this.object('wrong answer', key, refusal);
      }
      if (account) for (const [text, payload] of answers) this.verification(call, text, payload);
    }
  }

  handlers(): void {
    const reports = this.world.outside.recorder.calls;
    const runs = tally(reports.filter(({ point }) => point === 'paid').map(({ key }) => key));
    for (const [key, count] of runs) if (count > 1) this.object('handler ran twice', key);
    for (const { key, path, answers, doubts, settled } of this.calls) {
      if (path !== '/payments') continue;
      for (const text of answers.keys()) {
        const { receipt } = JSON.parse(text) as { receipt?: number };
        if (receipt !== undefined && reports[receipt]?.key !== key) this.object('wrong answer', key, text);
      }
      const excused = doubts.some(
        ({ life: { sent, endedAt, output }, at }) =>
          endedAt! - at < EXCUSE_MS &&
          (sent === 'SIGKILL' || /not recorded|not be withdrawn/.test(output.stderr)),
      );
      if (settled && !excused) this.object('needless unknown outcome', key);
    }
  }

  async records(): Promise<void> {
    const rows = await this.world.database.query<{ k: Buffer; id: Buffer; state: string; attempt: number }>(
      'SELECT idempotency_key k, execution_id id, state, attempt FROM onceover_keys',
    );
    const states = new Map(rows.map(({ k, state }) => [k.toString(), state]));
    for (const { id, attempt } of rows) this.attempts.set(uuidFromBytes(id), attempt);
    for (const { key, answers } of this.calls) {
      const state = states.get(key);
      if (state && state !== 'completed') this.object('stuck key', key, state);
      else if (answers.size > 0 !== states.has(key)) this.object('lost answer', key, state);
    }
  }

  /**
   * A refusal frees its key, whose next run has a new id. So a vendor call under an id that no response
   * has was made by a refused run. An attempt may ask for a product once, unless it inherits the answer.
   */
  async vendorCalls(): Promise<void> {
    const allowed = new Map<string, number>();
    const takeovers = await this.world.database.query<{ id: Buffer; attempt: number; steps: Buffer }>(
      'SELECT execution_id id, attempt, steps FROM takeovers WHERE steps IS NOT NULL ORDER BY attempt DESC',
    );
    for (const { id, attempt, steps } of takeovers) {
      for (const product in PRICES)
        if (steps.includes(`["${product}",`)) allowed.set(`${uuidFromBytes(id)}:${product}`, attempt);
    }
    for (const [key, count] of tally(this.world.outside.accepted.map((call) => call.key!))) {
      const id = key.split(':')[0]!;
      if (!this.verifications.has(id)) this.object('refused call reached a vendor', key);
      else if (count > (allowed.get(key) ?? this.attempts.get(id)!))
        this.object('vendor asked again', key, count);
    }
  }

  async money(): Promise<void> {
    const { database, accounts } = this.world;
    const owed = new Map<string, bigint>();
    const balances = new Map(accounts.map(({ id, credit }) => [id, credit]));
    for (const [id, { call, body }] of this.verifications) {
      for (const { product, status } of body.results) {
        if (status === 'settled')
          owed.set(`${call.account!.id} ${id} ${product}`, parseMoney(PRICES[product]!));
      }
      balances.set(call.account!.id, balances.get(call.account!.id)! - parseMoney(body.charged));
    }

    const charged = new Set<string>();
    const entries = await database.query<{ name: Buffer; amount: number; after: number }>(`
      SELECT CONCAT_WS(' ', account_id, reference, product) name, amount, balance_after after FROM ledger WHERE kind<>'top_up'`);
    for (const entry of entries) {
      const name = entry.name.toString();
      if (charged.has(name)) this.object('double charge', name);
      else if (owed.get(name) !== -BigInt(entry.amount)) this.object('wrong charge', name, entry.amount);
      if (entry.after < 0) this.object('wrong balance', name, entry.after);
      charged.add(name);
    }
    for (const name of owed.keys()) if (!charged.has(name)) this.object('wrong charge', name, 'not charged');

    await until(
      'holds to free themselves',
      async () => (await database.query('SELECT 1 FROM holds')).length === 0,
      60_000,
    ).catch(() => this.object('hold left', 'in the table'));
    for (const { id, balance, held } of await database.query<Record<'id' | 'balance' | 'held', number>>(
      'SELECT id, balance, held FROM accounts',
    )) {
      if (BigInt(balance) !== balances.get(id) || balance < 0)
        this.object('wrong balance', `account ${id}`, balance);
      if (held !== 0) this.object('hold left', `account ${id}`, held);
    }
  }

  async processes(): Promise<void> {
    for (const life of this.world.instances.flatMap((instance) => instance.lives)) {
      if (life.endedAt === undefined) continue;
      const { code, signal, stderr } = await life.exited;
      if (!life.sent || (signal !== life.sent && code !== 0))
        this.object('process failed', `${code ?? signal}`, stderr.slice(-2000));
    }
    const { code, stdout, stderr } = await onceover(['audit'], { DATABASE_URL: this.world.database.url });
    if (code !== 0) this.object('audit failed', (stdout + stderr).slice(0, 2000));
  }

  /** Each verdict must be one that a vendor gave for this identifier and product, at the listed price. */
  private verification(call: Call, text: string, payload: object): void {
    const { identifier, products } = payload as { identifier: string; products: string[] };
    const body = JSON.parse(text) as Verification;
    if (!body.results) return this.object('wrong answer', call.key, text);
    this.verifications.set(body.id, { call, body });

    let total = 0n;
    let right =
      body.identifier === identifier && body.results.map(({ product }) => product).join() === products.join();
    for (const { product, status, charged, details } of body.results) {
      const source = this.world.outside.accepted[details.serial as number];
      const settled = status === 'settled';
      right &&= charged === (settled ? PRICES[product] : '0');
      right &&= !settled || (source?.identifier === identifier && source.product === product);
      total += parseMoney(charged);
    }
    if (!right || total !== parseMoney(body.charged)) this.object('wrong answer', call.key, text);
  }

  private object(breach: keyof Breaches, subject: string, detail?: unknown): void {
    addBreach(this.breaches, breach, subject, detail);
  }
}
