import { randomBytes } from 'node:crypto';
import { Auditor } from '../../src/service/admin/audit/auditor.js';
import { IdempotencyService } from '../../src/index.js';
import { onceover } from '../support/process.js';
import { startService } from '../support/service.js';
import { order, twoProducts, useService, VALID } from './harness.js';

const TABLES = [
  'api_keys',
  'accounts',
  'ledger',
  'holds',
  'daily_usage',
  'onceover_keys',
  'onceover_results',
];

describe('audit', () => {
  const world = useService();
  const run = async (statements: string) => {
    for (const statement of statements.split(';')) await world.database.query(statement);
  };
  let account;

  // Entries: 1 top-up, 2 and 3 for k1, 4 for k2 from the cache. k3 settled nothing.
  beforeEach(async () => {
    await run(TABLES.map((table) => `DELETE FROM ${table}`).join(';'));
    account = await world.account({ credit: '1' });
    await account.verify(order('x', 'a', 'b'), 'k1');
    await account.verify(order('x'), 'k2');
    world.vendor.respond = () => ({ verdict: 'unknown' });
    await account.verify(order('y'), 'k3');
  });

  const rewrite = (key: string, from: string, to: string) =>
    `UPDATE onceover_keys SET response=REPLACE(response,'${from}','${to}') WHERE idempotency_key='${key}'`;

  test.each([
    [
      'a balance',
      'UPDATE accounts SET balance=balance+1',
      /balance is 0.955001, but the ledger adds up to 0.955/,
    ],
    ['the sum held', 'UPDATE accounts SET held=5', /0.000005 is held, but the holds add up to 0/],
    [
      'a stray hold',
      "INSERT INTO holds SELECT id,'e',7,'2999-01-01',NULL FROM accounts",
      /holds add up to 0.000007/,
    ],
    ['an entry removed', 'DELETE FROM ledger WHERE number=2', /entry 3 follows entry 1/],
    [
      'the last entry removed',
      'DELETE FROM ledger WHERE number=4',
      /made 4 entries, but its ledger ends at 3/,
    ],
    ['an amount', 'UPDATE ledger SET amount=-1 WHERE number=4', /entry 4 leaves a balance of 0.955/],
    ['a running balance', 'UPDATE ledger SET balance_after=9 WHERE number=2', /entry 2 leaves a balance/],
    ['a sign', "UPDATE ledger SET kind='top_up' WHERE number=4", /wrong sign/],
    [
      'usage',
      "UPDATE daily_usage SET cache_hits=0 WHERE product='a'",
      /a on \d{4}-.* 0 cache hits.* 1 cache hits/,
    ],
    ['usage removed', "DELETE FROM daily_usage WHERE product='b'", /b on .* shows 0 calls/],
    [
      'usage invented',
      "INSERT INTO daily_usage SELECT id,'2020-02-29','a',1,0,1,0 FROM accounts",
      /a on 2020-02-29 shows 1 calls/,
    ],
    ['an account removed', 'DELETE FROM api_keys;DELETE FROM accounts', /account is gone/],
    [
      'a response removed',
      "DELETE FROM onceover_keys WHERE idempotency_key='k2'",
      /entry 4 .*"k2".* no stored response/,
    ],
    [
      'a response reopened',
      "UPDATE onceover_keys SET state='suspended' WHERE idempotency_key='k2'",
      /"k2".* not completed/,
    ],
    [
      'a price in a response',
      rewrite('k1', '"0.025"', '"0.02"'),
      /"k1" shows charges for a 0.01, b 0.02, but .* b 0.025/,
    ],
    ['a total in a response', rewrite('k1', '"0.035"', '"0.03"'), /total of 0.03, but the ledger has 0.035/],
    ['a cache flag', rewrite('k2', '"cached":true', '"cached":false'), /ledger has a 0.01 \(cached\)/],
    [
      'a settled result with no charge',
      rewrite('k3', '"status":"unknown"', '"status":"settled"'),
      /ledger has nothing/,
    ],
    ['a charged result that did not settle', rewrite('k2', '"settled"', '"failed"'), /did not settle/],
    ['a charged error', rewrite('k2', '[200,', '[400,'), /status 400, and yet was charged/],
    ['a broken body', rewrite('k2', '"results"', 'results'), /is not a verification/],
    [
      'a damaged record',
      "UPDATE onceover_keys SET response='?' WHERE idempotency_key='k2'",
      /cannot be read/,
    ],
    [
      'a second charge for one key, with every sum made to fit',
      `INSERT INTO ledger SELECT account_id,5,kind,amount,balance_after+amount,'other',product,cached,idempotency_key,kept_until,created_at,NULL,NULL,NULL
         FROM ledger WHERE number=4;
       UPDATE accounts SET entries=5, balance=balance-10000;
       UPDATE daily_usage SET calls=calls+1, cache_hits=cache_hits+1, charged=charged+10000 WHERE product='a'`,
      /entry 5 .*"k2".* used again/,
    ],
    [
      'a refund of no charge, with every sum made to fit',
      `INSERT INTO ledger SELECT account_id,5,'refund',1,balance_after+1,'other',product,0,NULL,NULL,created_at,NULL,NULL,NULL FROM ledger WHERE number=4;
       UPDATE accounts SET entries=5, balance=balance+1; UPDATE daily_usage SET refunded=1 WHERE product='a'`,
      /entry 5 is a refund that matches no charge/,
    ],
  ])('catches %s', async (_name, tampering, message) => {
    expect(await world.problems()).toEqual([]);
    await run(tampering);
    expect(await world.problems()).toContainEqual(
      expect.objectContaining({ account: String(account.id), message: expect.stringMatching(message) }),
    );
  });

  test('accepts keys that were erased, expired, or used again after they expired', async () => {
    await world.one.app.get(IdempotencyService).erase({ scope: account.id, key: 'k1' });
    await run(`UPDATE onceover_keys SET expires_at='2020-01-01' WHERE idempotency_key<>'k1';
      UPDATE ledger SET kept_until='2020-01-01' WHERE number=4`);
    expect(await world.problems()).toEqual([]);
    expect((await account.verify(order('x', 'b'), 'k2')).json).toMatchObject({
      replayed: false,
      charged: '0.025',
    });
    expect(await world.problems()).toEqual([]);
  });

  test('judges a charge by the retention that it was made under', async () => {
    const brief = await startService(world.database, { ...world.env, IDEMPOTENCY_RETENTION_DAYS: '0.00001' });
    const briefly = await brief.createAccount();
    world.vendor.respond = VALID;
    expect((await briefly.verify(order('x'), 'brief')).json.charged).toBe('0.01');
    await brief.close();
    await run("DELETE FROM onceover_keys WHERE idempotency_key='brief'");
    expect(await world.problems()).toEqual([]);
  });

  test('the command exits 0 on good books, and 1 with the cause on bad ones', async () => {
    expect(await world.json('audit')).toEqual({
      ok: true,
      checked: { accounts: 1, holds: 0, entries: 4, responses: 3 },
      problem_count: 0,
      problems: [],
    });
    await run('UPDATE accounts SET balance=0');
    const { code, stdout } = await world.run('audit');
    expect(code).toBe(1);
    expect(stdout).toMatch(/Account \d+, balance: the balance is 0,[^]*Found 1 problem\./);
  });
});

describe('audit with encryption', () => {
  const world = useService(twoProducts, { ENCRYPTION_KEYS: randomBytes(32).toString('base64') });

  test('raises no false alarm beside traffic, over more rows than it reads at once', async () => {
    const [first, second] = [await world.account(), await world.account()];
    const callers = [first, first.other, first, second.other];
    let sent = 0;
    const traffic = Promise.all(
      Array.from({ length: 32 }, async (_, index) => {
        while (sent < 800) await callers[index % 4].verify(order(`id-${sent++ % 100}`, 'a', 'b'));
      }),
    );
    while (sent < 800) expect(await world.problems()).toEqual([]);
    await traffic;
    expect(await world.one.app.get(Auditor).audit()).toMatchObject({
      count: 0,
      checked: { accounts: 2, holds: 0, entries: 1602, responses: 800 },
    });
  });

  test('does not pass responses that it cannot decrypt', async () => {
    await (await world.account()).verify(order('x'));
    const { code, stdout } = await onceover(['audit'], { DATABASE_URL: world.database.url });
    expect(code).toBe(1);
    expect(stdout).toContain('ENCRYPTION_KEYS');
  });
});
