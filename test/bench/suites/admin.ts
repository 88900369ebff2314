import { randomUUID } from 'node:crypto';
import { IdempotencyService } from '../../../src/index.js';
import { until } from '../../faults/wait.js';
import { send } from '../../support/http.js';
import type { TestDatabase } from '../../support/mysql.js';
import { onceover } from '../../support/process.js';
import { startService } from '../../support/service.js';
import { copyKey, createNumbers } from '../fill.js';
import { millisecondsOf } from '../load.js';
import { printTable } from '../report.js';
import { countOf, type Rig } from '../rig.js';

const TOKEN = 'an-admin-token-for-the-benchmark-0123456789';
const MONTH = '2026-06';
const KEYS_PER_ACCOUNT = 100;

/** Accounts from 2 on, each with a month's use of three products, and keys of which one in 100 is abandoned. */
async function fill(database: TestDatabase, accounts: number): Promise<void> {
  await createNumbers(database);
  const uses = `FROM accounts, (SELECT n, '${MONTH}-01' + INTERVAL n DIV 3 DAY day, CONCAT('check_', n % 3) product
    FROM numbers WHERE n < 90) uses WHERE id > 1 ORDER BY id, n`;
  for (const statement of [
    `INSERT INTO accounts (name, rate_limit, balance, entries, created_at)
     SELECT CONCAT('customer ', n), 100, 1000, 90, '${MONTH}-01' FROM numbers WHERE n < ${accounts - 1}`,
    `INSERT INTO ledger (account_id, number, kind, amount, balance_after, reference, product, cached, created_at)
     SELECT id, n + 1, 'charge', -1, 1089 - n, n, product, 0, day ${uses}`,
    `INSERT INTO daily_usage (account_id, day, product, calls, cache_hits, charged, refunded)
     SELECT id, day, product, 1, 0, 1, 0 ${uses}`,
    `INSERT INTO daily_vendor_calls (account_id, day, vendor, product, outcome, calls)
     SELECT id, day, 'http', product, 'answered', 1 ${uses}`,
  ])
    await database.query(statement);
  const scope = `1 + i DIV ${KEYS_PER_ACCOUNT}`;
  await copyKey(database, accounts * KEYS_PER_ACCOUNT, {
    scope,
    state: `IF(i % 100, state, 'suspended')`,
    status: 'IF(i % 100, status, NULL)',
    response: 'IF(i % 100, response, NULL)',
  });
}

async function timeEverything(rig: Rig, accounts: number): Promise<Map<string, number>> {
  const database = await rig.database();
  const env = { DATABASE_URL: database.url, ADMIN_TOKEN: TOKEN, OPERATOR_TOKEN: `${TOKEN}-operator` };
  const setUp = await startService(database, env);
  await (
    await setUp.createAccount()
  ).verify({ identifier: '+14155552671', products: ['phone.format'] }, 'known');
  await setUp.close();
  await fill(database, accounts);
  const service = await startService(database, env);
  await until(
    'the reports',
    async () => (await countOf(database, 'onceover_keys WHERE status=0')) >= accounts,
  );

  const times = new Map<string, number>();
  const time = async (name: string, isRight: () => Promise<boolean>) => {
    const work = async () => {
      if (!(await isRight())) throw new Error(`${name} gave a wrong answer`);
    };
    times.set(name, await millisecondsOf(rig.rounds, work));
  };
  const route = (line: string, isRight: (json) => boolean, body?: () => object) =>
    time(line, async () => {
      const [method, path] = line.split(' ');
      const headers = { authorization: `Bearer ${path!.startsWith('/admin') ? TOKEN : env.OPERATOR_TOKEN}` };
      const answer = await send(service.url + path, { method, headers, key: randomUUID(), body: body?.() });
      if (answer.status >= 300) throw new Error(`${line} answered ${answer.status} ${answer.text}`);
      return isRight(answer.json);
    });

  const keys = service.app.get(IdempotencyService);
  await time('stats()', async () => (await keys.stats()).abandoned.count === accounts);
  await time('list(), a page', async () => (await keys.list({})).keys.length === 100);
  await time('list(), no key matches', async () => (await keys.list({ state: 'unknown' })).keys.length === 0);
  await time('onceover executions list', async () => {
    const { stdout } = await onceover(['executions', 'list', '--json', '--limit', '100000'], env);
    return JSON.parse(stdout).executions.length === accounts;
  });
  await route('GET /admin/accounts', (json) => json.accounts.length === accounts);
  await route('GET /admin/accounts/1', ({ id }) => id === '1');
  await route(`GET /admin/usage?month=${MONTH}`, ({ total }) => total.calls === 90 * (accounts - 1));
  await route(`GET /admin/vendor-calls?month=${MONTH}`, ({ rows }) => rows.length === 90 * (accounts - 1));
  await route('GET /admin/log', ({ entries }) => entries.length > 0);
  await route('GET /console/api/accounts', ({ total }) => total === accounts);
  await route(
    'POST /admin/search (a key)',
    ({ matches }) => matches.length === 1,
    () => ({ call: 'known' }),
  );
  const stranger = () => ({ identifier: '+14155550000' });
  await route('POST /admin/search (a person)', ({ matches }) => matches.length === 0, stranger);
  await route(
    'POST /admin/accounts',
    (json) => !!json.api_key,
    () => ({ name: `new ${randomUUID()}` }),
  );
  await route(
    'POST /admin/accounts/1/keys',
    (json) => !!json.api_key,
    () => ({}),
  );
  const credit = () => ({ amount: '1', reference: randomUUID() });
  await route('POST /admin/accounts/1/top-ups', ({ amount }) => amount === '1', credit);
  await route(
    'POST /admin/accounts/1/adjustments',
    ({ amount }) => amount === '1',
    () => ({ ...credit(), reason: 'goodwill' }),
  );
  await service.close();
  return times;
}

/** What an operator waits for: listing and counting keys, and the admin routes. */
export async function admin(rig: Rig): Promise<void> {
  const sizes = [100, 1000].map((perSecond) => Math.ceil(perSecond * rig.seconds));
  const small = await timeEverything(rig, sizes[0]!);
  const large = await timeEverything(rig, sizes[1]!);
  console.log('\nListing and the admin routes, in milliseconds');
  printTable(
    ['', ...sizes.map((accounts) => `${accounts} accounts, ${accounts * KEYS_PER_ACCOUNT} keys`)],
    [...small].map(([name, ms]) => [name, ms, large.get(name)!]),
  );
}
