import { Run } from '../../src/idempotency/core/run.js';
import type { Mishap, Write } from '../faults/proxy.js';
import { until } from '../faults/wait.js';
import { finish, openSite, placeOrder, placeOrders, type Asking, type Instance } from './engines.js';

const transactional = { transactional: true };
const resumable = { resumable: true };

/** A lease that no test outlasts: a key that frees itself in time was freed by its owner. */
async function setUp(leaseMs = 600_000) {
  const site = await openSite();
  const [owner, other] = [await site.proxied({ leaseMs }), await site.direct()];
  const during = async <T>(write: Write, mishap: Mishap, work: () => Promise<T>) =>
    (await Promise.all([site.proxy.trap(write, mishap), work()]))[1];
  return { site, owner, other, during };
}

function retry(instance: Instance, asking?: Asking) {
  return until('the key to be let go', async () => {
    const outcome = await instance.ask('k', asking);
    return outcome !== 'request_in_progress' && outcome;
  });
}

describe('the connection breaks after MySQL has committed', () => {
  test.concurrent('a claim still runs its handler', async () => {
    const { owner, other, during } = await setUp();
    const attempt = await during('claim', 'cut', () => owner.own('k'));
    expect(await other.ask('k')).toBe('request_in_progress');
    expect(await finish(attempt)).toBe('commit');
    expect(await other.ask('k')).toBe('done');
  });

  test.concurrent('a takeover counts as one attempt', async () => {
    const { owner, other, during } = await setUp();
    await finish(await other.own('k', resumable), '', 500);
    expect((await during('takeover', 'cut', () => owner.own('k', resumable))).attempt).toBe(2);
  });

  test.concurrent('a completion is answered', async () => {
    const { owner, other, during } = await setUp();
    const attempt = await owner.own('k');
    expect(await during('completion', 'cut', () => finish(attempt))).toBe('commit');
    expect(await other.ask('k')).toBe('done');
  });
});

describe.each(['cut', 'silence'] as const)('the answer to a commit is lost (%s)', (mishap) => {
  test.concurrent('a step is not run again', async () => {
    const { owner, other, during } = await setUp();
    const attempt = await owner.own('k', resumable);
    await during('step', mishap, () => attempt.step('pay', () => 'first').catch(() => undefined));
    await finish(attempt, '', 500);
    const next = (await retry(other, resumable)) as Run;
    expect(await next.step('pay', () => 'second')).toBe('first');
  });

  test.concurrent('a transaction writes once and returns its result', async () => {
    const { site, owner, other, during } = await setUp();
    const attempt = await owner.own('k', resumable);
    expect(await during('transaction', mishap, () => attempt.transaction('save', placeOrder('first')))).toBe(
      'first',
    );
    await finish(attempt, '', 500);
    const next = (await retry(other, resumable)) as Run;
    expect(await next.transaction('save', placeOrder('second'))).toBe('first');
    expect(await site.orders()).toEqual(['first']);
  });

  test.concurrent('a transactional handler writes once, and is answered', async () => {
    const { site, owner, other, during } = await setUp();
    const attempt = await owner.own('k', transactional);
    await attempt.within(() => placeOrder('only')(owner.dataSource.manager));
    expect(await during('commit', mishap, () => finish(attempt))).toBe('commit');
    expect([await other.ask('k', transactional), await site.orders()]).toEqual(['done', ['only']]);
  });

  test.concurrent('onCommit writes once, and the response is replayed', async () => {
    const { site, owner, other, during } = await setUp();
    const attempt = await owner.own('k');
    attempt.onCommit(placeOrder('only'));
    await during('commit', mishap, () => finish(attempt));
    await owner.close();
    expect(await other.ask('k')).toBe('done');
    expect(await site.orders()).toEqual(['only']);
  });
});

describe('MySQL falls silent', () => {
  test.concurrent('a committed claim whose caller got a 503 is withdrawn', async () => {
    const { owner, other, during } = await setUp();
    expect(await during('claim', 'silence', () => owner.ask('k'))).toBe('idempotency_store_unavailable');
    expect(await retry(other)).toMatchObject({ attempt: 1 });
  });

  test.concurrent('a claim that reaches MySQL after its caller got a 503 is withdrawn', async () => {
    const { site, owner, other, during } = await setUp();
    await site.query(
      'CREATE TRIGGER note AFTER INSERT ON onceover_keys FOR EACH ROW INSERT INTO orders (name) VALUES (?)',
      ['claimed'],
    );
    expect(await during('claim', 'delay', () => owner.ask('k'))).toBe('idempotency_store_unavailable');
    site.proxy.heal();
    // On a slow machine, MySQL may have closed the connection first. The claim then never lands.
    await until('the claim to land', async () => (await site.orders()).length > 0, 3000).catch(
      () => undefined,
    );
    expect(await retry(other)).toMatchObject({ attempt: 1 });
  });

  test.concurrent('a committed takeover whose caller got a 503 is given back', async () => {
    const { owner, other, during } = await setUp();
    await finish(await other.own('k', resumable), '', 500);
    expect(await during('takeover', 'silence', () => owner.ask('k', resumable))).toBe(
      'idempotency_store_unavailable',
    );
    expect(await retry(other, resumable)).toBeInstanceOf(Run);
  });

  test.concurrent('a COMMIT that never arrives loses its locks, and the writes are made once', async () => {
    const { site, owner, other, during } = await setUp();
    const attempt = await owner.own('k');
    attempt.onCommit(placeOrders, 'only');
    await during('commit', 'delay', () => finish(attempt));
    expect(await retry(other)).toBe('done');
    site.proxy.heal();
    expect(await site.orders()).toEqual(['only']);
  });

  test.concurrent('a transactional COMMIT that never arrives leaves the work to the retry', async () => {
    // MySQL keeps a silent transaction for about a lease.
    const { site, owner, other, during } = await setUp(3000);
    const attempt = await owner.own('k', transactional);
    await attempt.within(() => placeOrder('lost')(owner.dataSource.manager));
    expect(await during('commit', 'delay', () => finish(attempt))).toBe('idempotency_commit_failed');
    const next = (await retry(other, transactional)) as Run;
    await next.within(() => placeOrder('only')(other.dataSource.manager));
    expect(await finish(next)).toBe('commit');
    site.proxy.heal();
    expect(await site.orders()).toEqual(['only']);
  });
});
