import { postCredit } from '../../src/service/billing/credits.js';
import { Database } from '../../src/shared/mysql/database.js';
import { MysqlProxy } from '../faults/proxy.js';
import { eventually } from '../support/library-app.js';
import { apiCaller, httpProduct, startService, type TestService } from '../support/service.js';
import { order, useService } from './harness.js';

const HIT = order('known');
const LOCAL = order('+14155552671', 'phone.format');

const world = useService((url) => [
  httpProduct('a', url, { shared_cache: true }),
  { id: 'phone.format', price: '0.01' },
]);

let proxy: MysqlProxy;
let proxied: TestService;

beforeAll(async () => {
  await (await world.account()).verify(HIT);
  await world.database.query('CREATE TABLE holds_taken (account_id INT)');
  await world.database.query(
    'CREATE TRIGGER note_hold AFTER INSERT ON holds FOR EACH ROW INSERT INTO holds_taken VALUES (NEW.account_id)',
  );
});
afterEach(async () => expect(await world.problems()).toEqual([]));

const holdsTaken = async ({ id }) =>
  (await world.database.query('SELECT 1 FROM holds_taken WHERE account_id=?', [id])).length;

/** Sends calls all at once, to the two instances in turn. */
function crowd(account, count: number, body: (index: number) => object = () => HIT) {
  return Promise.all(
    Array.from({ length: count }, (_, index) =>
      (index % 2 ? account : account.other).verify(body(index), `k${index}`),
    ),
  );
}

function statuses(answers) {
  const counts = {};
  for (const { status } of answers) counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

describe('a call that waits for no vendor', () => {
  test.each([HIT, LOCAL])('takes no hold, down to the last of the balance: %j', async (body) => {
    const account = await world.account({ credit: '0.025' });
    for (const key of ['one', 'two']) expect((await account.verify(body, key)).json.charged).toBe('0.01');
    const refused = await account.verify(body, 'three');
    expect(refused.json).toEqual({
      statusCode: 402,
      error: 'Payment Required',
      code: 'insufficient_funds',
      message: 'This call can cost 0.01 USD, and 0.005 is available.',
    });
    expect(refused.headers).toMatchObject({
      'idempotency-error': 'insufficient_funds',
      'x-should-retry': 'false',
      'x-request-id': expect.any(String),
    });
    expect([await account.keys(), (await account.verify(body, 'one')).json.replayed]).toEqual([2, true]);

    await world.one.topUp(account.id, '0.005');
    expect((await account.verify({ ...body, fresh: false }, 'three')).json.replayed).toBe(false);
    expect(await account.charges()).toHaveLength(3);
    expect([await holdsTaken(account), (await account.balance()).available]).toEqual([0, '0']);
  });

  test('spends a balance exactly on two instances, and its neighbours are all served', async () => {
    const [poor, rich] = [await world.account({ credit: '0.37' }), await world.account()];
    const [ofPoor, ofRich] = await Promise.all([crowd(poor, 100), crowd(rich, 100)]);
    expect([statuses(ofPoor), statuses(ofRich)]).toEqual([{ 200: 37, 402: 63 }, { 200: 100 }]);
    expect([(await poor.charges()).length, await poor.keys(), await holdsTaken(poor)]).toEqual([37, 37, 0]);
    expect([(await rich.charges()).length, (await poor.balance()).available]).toEqual([100, '0']);
  });

  test('shares a balance with calls that hold', async () => {
    const account = await world.account({ credit: '0.2' });
    const answers = await crowd(account, 60, (index) => (index % 3 ? HIT : order(`mixed ${index}`)));
    expect(statuses(answers)).toEqual({ 200: 20, 402: 40 });
    expect([(await account.charges()).length, await account.keys()]).toEqual([20, 20]);
    expect(await account.balance()).toMatchObject({ available: '0', held: '0' });
  });

  test('does not fill the cache for an account that keeps being refused', async () => {
    const account = await world.account({ credit: '0.001' });
    const cached = async () => (await world.database.query('SELECT 1 FROM onceover_results')).length;
    const before = await cached();
    for (let line = 10; line < 40; line++)
      expect((await account.verify(order(`+141555526${line}`, 'phone.format'))).status).toBe(402);
    // The first is refused only by its commit, as is one that follows a second's pause.
    expect((await cached()) - before).toBeLessThan(15);
    expect([await account.keys(), await holdsTaken(account)]).toEqual([0, 0]);
  });

  test('cannot spend what another call holds', async () => {
    const account = await world.account({ credit: '0.01' });
    const resume = world.pauseVendor();
    const holding = account.verify(order('holding'));
    await eventually(() => world.callsFor('holding').length === 1);
    expect((await account.other.verify(HIT)).status).toBe(402);
    resume();
    expect((await holding).json.charged).toBe('0.01');
  });

  test('keeps to the rate limit on two instances, and a refused key can be sent again', async () => {
    const [limited, other] = [await world.account({ rateLimit: 5 }), await world.account()];
    const start = Date.now();
    const [answers, ofOther] = await Promise.all([crowd(limited, 100), crowd(other, 40)]);
    const most = 5 + Math.ceil((5 * (Date.now() - start)) / 1000);
    const admitted = statuses(answers)[200];
    expect([statuses(answers), statuses(ofOther)]).toEqual([
      { 200: admitted, 429: 100 - admitted },
      { 200: 40 },
    ]);
    expect(admitted).toBeGreaterThanOrEqual(5);
    expect(admitted).toBeLessThanOrEqual(most);
    expect([(await limited.charges()).length, await limited.keys()]).toEqual([admitted, admitted]);
    expect(await holdsTaken(limited)).toBe(0);

    const index = answers.findIndex(({ status }) => status === 429);
    expect([answers[index].json.code, answers[index].headers['retry-after']]).toEqual([
      'realtime_rate_limited',
      '1',
    ]);
    await eventually(async () => (await limited.verify(HIT, `k${index}`)).json.replayed === false);
    expect(await limited.charges()).toHaveLength(admitted + 1);
  });
});

describe('after a failed commit', () => {
  test('a retry that finds its own answer in the cache pays from its hold, once', async () => {
    const account = await world.account({ credit: '0.01', rateLimit: 1 });
    expect((await world.whileLedgerRefuses(() => account.verify(order('own'), 'k'))).status).toBe(500);
    expect((await account.verify(HIT)).status).toBe(402);
    expect((await account.other.verify(order('own'), 'k')).json.results).toMatchObject([
      { cached: false, charged: '0.01' },
    ]);
    expect([world.callsFor('own').length, (await account.charges()).length]).toEqual([1, 1]);
    expect(await account.balance()).toMatchObject({ available: '0', held: '0' });
  });

  test('a built-in check whose funds have gone gets a 402 that is not stored', async () => {
    const account = await world.account({ credit: '0.01' });
    expect((await world.whileLedgerRefuses(() => account.verify(LOCAL, 'k'))).status).toBe(500);
    await account.verify(HIT);
    expect((await account.other.verify(LOCAL, 'k')).status).toBe(402);
    await world.one.topUp(account.id, '0.01');
    expect((await account.verify(LOCAL, 'k')).json).toMatchObject({ replayed: false, charged: '0.01' });
    expect(await account.charges()).toHaveLength(2);
  });
});

describe('through a proxy', () => {
  beforeAll(async () => {
    proxy = await MysqlProxy.start({ path: world.database.options.socketPath! });
    // As in production, it has rights on its own database alone.
    const { name } = world.database;
    await world.database.query(`CREATE USER ${name}@localhost`);
    await world.database.query(`GRANT ALL ON ${name}.* TO ${name}@localhost`);
    const url = proxy.url(name).replace('root@', `${name}@`);
    proxied = await startService({ url }, { ...world.env, DATABASE_URL: url });
  });
  afterAll(async () => {
    await proxied.close();
    await proxy.close();
    await world.database.query(`DROP USER ${world.database.name}@localhost`);
  });

  /** Sweeps and the look-up of the API key come now and then, so the fewest are the call's own. */
  async function roundTrips(body: (index: number) => object) {
    const caller = apiCaller(proxied.url, (await world.account()).apiKey);
    const counts: number[] = [];
    for (let index = 0; index < 30; index++) {
      const before = proxy.roundTrips;
      expect((await caller.verify(body(index))).json.charged).toBe('0.01');
      counts.push(proxy.roundTrips - before);
    }
    return Math.min(...counts);
  }

  test('a cache hit takes three round trips: the claim, the cache and the commit', async () => {
    expect(await roundTrips(() => HIT)).toBe(3);
  });

  test('a vendor call takes three more: the hold, the step and the write to the cache', async () => {
    expect(await roundTrips((index) => order(`trip ${index}`))).toBe(6);
  });

  test('a commit whose answer is lost is charged once, and is not refused for its own charge', async () => {
    const account = await world.account({ credit: '0.01', rateLimit: 1 });
    const [answer] = await Promise.all([
      apiCaller(proxied.url, account.apiKey).verify(HIT, 'k'),
      proxy.trap('commit', 'cut'),
    ]);
    expect([200, 500]).toContain(answer.status);
    await eventually(async () => (await account.verify(HIT, 'k')).json.replayed === true);
    expect(await account.charges()).toHaveLength(1);
  });

  test('a commit that arrives after its call was refused charges nothing', async () => {
    const account = await world.account({ credit: '0.01' });
    const late = apiCaller(proxied.url, account.apiKey).verify(HIT, 'late');
    await proxy.trap('commit', 'delay');
    await account.verify(HIT, 'quick');
    expect([402, 500]).toContain((await late).status);
    await eventually(async () => (await account.keys()) === 1);
    await world.one.topUp(account.id, '1');
    proxy.heal();
    expect((await account.verify(HIT, 'late')).json.replayed).toBe(false);
    expect(await account.charges()).toHaveLength(2);
  });
});

test('the ledger keeps any text, key and amount exactly', async () => {
  const account = await world.account({ credit: '0.01' });
  const [reference, reason] = [`"\\'; é😀 null `, `${'😀'.repeat(180)}\n"\\u0041 `];
  const amount = 2n ** 53n + 1n;
  const database = world.one.app.get(Database);
  await database.transaction((session) =>
    postCredit(session, account.id, { kind: 'adjustment', amount, reference, reason }),
  );
  await account.verify(HIT, "null'\\");
  const rows = await world.database.query(
    `SELECT CAST(amount AS CHAR) amount, CAST(balance_after AS CHAR) balance, reference, reason,
      idempotency_key \`key\`, kept_until>created_at+INTERVAL 29 DAY kept
    FROM ledger WHERE account_id=? AND number>1 ORDER BY number`,
    [account.id],
  );
  expect(rows).toMatchObject([
    { amount: String(amount), reference: Buffer.from(reference), reason, key: null, kept: null },
    { amount: '-10000', balance: String(amount), reason: null, key: Buffer.from("null'\\"), kept: 1 },
  ]);
});
