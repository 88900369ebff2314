import { resetIdempotency } from 'onceover/testing';
import { gate } from '../faults/wait.js';
import { eventually, newKey } from '../support/library-app.js';
import { fail, useShop } from './shop.js';

const describeCall = ({ body }) => body.order.id;
const address = (key: string) => ({ scope: 'acme', key });

describe('an operator', () => {
  const shop = useShop({ options: { leaseMs: 1000, describe: describeCall } });

  async function hang(path: string) {
    const [key, entered, late] = [newKey(), gate(), gate()];
    shop.script = () =>
      shop
        .save('early')
        .then(entered.open)
        .then(() => late.opened);
    const answer = shop.send(path, { key, body: { order: { id: 1042 } } });
    await entered.opened;
    shop.script = () => ({});
    return { key, answer, late, retry: () => shop.send(path, { key, body: { order: { id: 1042 } } }) };
  }

  it('sees whose a running key is, and can free it only by force', async () => {
    const { key, answer, retry } = await hang('/transactional');
    expect(await shop.keys.inspect(address(key))).toMatchObject({
      state: 'running',
      handler: 'Scripted.handle',
      instance: expect.stringMatching(new RegExp(`:${process.pid}$`)),
      label: '1042',
    });
    expect([await shop.keys.free(address(key)), await shop.keys.free(address(key), { force: true })]).toEqual(
      [false, true],
    );
    expect((await answer).json.code).toBe('idempotency_lease_lost');
    expect([(await retry()).status, await shop.names()]).toEqual([201, []]);
  });

  it.each([
    ['/plain', 500],
    ['/resumable', 201],
  ])('cuts off a hung handler on %s, as if its process had died', async (path, status) => {
    const { key, answer, retry } = await hang(path);
    expect(await shop.keys.cutOff(address(key))).toBe(true);
    expect([(await answer).status, (await retry()).status]).toEqual([500, status]);
  });

  it('frees a stored error, but never a success or an erased key', async () => {
    const keys = [newKey(), newKey(), newKey()];
    for (const [index, key] of keys.entries()) {
      shop.script = () => (index === 1 ? {} : fail(503));
      await shop.send('/plain', { key });
    }
    await shop.keys.erase(address(keys[2]!));
    const failed = await shop.keys.list({ state: 'failed' });
    expect(failed.keys).toMatchObject([{ key: keys[0], label: 'describe() threw TypeError' }]);
    expect(await Promise.all(keys.map((key) => shop.keys.free(address(key), { force: true })))).toEqual([
      true,
      false,
      false,
    ]);
    shop.script = () => ({});
    expect((await shop.send('/plain', { key: keys[0] })).json).toEqual({ replayed: false });
  });

  it('lists keys by a prefix, which is text and no pattern', async () => {
    shop.script = () => ({});
    await shop.send('/plain', { key: 'gone_%1' });
    expect(await shop.keys.erase(address('gone_%1'))).toBe(true);
    expect((await shop.keys.list({ keyPrefix: 'gone_%' })).keys).toMatchObject([
      { key: 'gone_%1', response: { omitted: 'erased' } },
    ]);
    expect((await shop.keys.list({ keyPrefix: 'gone%' })).keys).toEqual([]);
  });

  it("resets the tables between an app's tests, and is told when they are missing", async () => {
    const key = newKey();
    shop.script = () => shop.runs;
    await shop.send('/plain', { key });
    await resetIdempotency(shop.app.app);
    expect((await shop.send('/plain', { key })).text).toBe('2');
    await shop.dataSource.synchronize(true);
    expect((await shop.send('/plain', { key })).json.message).toContain('resetIdempotency');
    await resetIdempotency(shop.app.app);
    expect((await shop.send('/plain', { key })).text).toBe('3');
  });
});

describe('maxRunMs', () => {
  const shop = useShop({ options: { maxRunMs: 1000, leaseMs: 1000 } });

  it('cuts off a plain handler, whose outcome is then unknown and reported though no retry comes', async () => {
    const key = newKey();
    const reported: object[] = [];
    shop.keys.on('unknown', (event) => reported.push(event));
    shop.script = () => gate().opened;
    expect((await shop.send('/plain', { key })).json.code).toBe('idempotency_outcome_unknown');
    await eventually(() => reported.length > 0);
    expect(reported).toMatchObject([{ key, handler: 'Scripted.handle' }]);
  });

  it('rolls a transactional handler back, and drops what it writes afterwards', async () => {
    const [key, late, done] = [newKey(), gate(), gate()];
    shop.script = () =>
      shop
        .save('early')
        .then(() => late.opened)
        .then(() => shop.save('late'))
        .finally(done.open);
    expect((await shop.send('/transactional', { key })).status).toBe(500);
    late.open();
    await done.opened;
    shop.script = () => shop.save('early');
    expect([(await shop.send('/transactional', { key })).status, await shop.names()]).toEqual([
      201,
      ['early'],
    ]);
  });

  it('ends a call of run', async () => {
    const running = shop.keys.run({ scope: 'jobs', key: newKey(), maxRunMs: 50 }, () => gate().opened);
    await expect(running).rejects.toMatchObject({ code: 'idempotency_outcome_unknown' });
  });
});
