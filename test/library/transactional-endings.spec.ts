import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal } from '../../src/index.js';
import { gate, until } from '../faults/wait.js';
import { newKey } from '../support/library-app.js';
import { statusesOf, useBank } from './bank.js';
import { fail, Note } from './shop.js';

const bank = useBank();

describe('after a rollback', () => {
  it('a branch of Promise.all does not write its second half, and the retry does both once', async () => {
    let transfer;
    bank.script = () => {
      const debited = gate();
      transfer = (async () => {
        await bank.accounts().decrement({ id: 1 }, 'balance', 100);
        debited.open();
        await sleep(50);
        await bank.accounts().increment({ id: 2 }, 'balance', 100);
      })();
      return Promise.all([transfer, debited.opened.then(() => bank.runs === 1 && fail(500))]);
    };
    const key = newKey();
    expect((await bank.send('/transactional', { key })).status).toBe(500);
    await expect(transfer).rejects.toThrow('rolled back');
    expect([(await bank.send('/transactional', { key })).status, await bank.balances()]).toEqual([
      201,
      [900, 1100],
    ]);
    expect(bank.logged.join()).toContain('Scripted.handle was still working');
  });

  it('an interceptor that handles the error does ordinary work', async () => {
    expect(await bank.outcome(() => bank.save('a').then(() => fail(402)), '/transactional/logging')).toEqual([
      402,
      ['error log'],
    ]);
  });
});

describe('without a key', () => {
  const soldOut = new Refusal(409, { code: 'sold_out' });
  const refuse = (execution) =>
    execution.onCommit((manager) => manager.insert(Note, { name: 'b' }).then(() => Promise.reject(soldOut)));

  it.each<[string, number, string[], (execution, request) => unknown]>([
    ['success', 201, ['a'], () => ({})],
    ['release()', 201, [], (execution) => execution.release()],
    ['res.status(422)', 422, [], (_execution, request) => void request.res.status(422)],
    ['a 400', 400, [], () => fail(400)],
    ['a Refusal', 409, [], refuse],
    ['a refused statement', 500, [], () => bank.dataSource.query('TRUNCATE notes').catch(String)],
  ])('%s ends as with one', async (_name, status, names, ending) => {
    for (const key of [undefined, newKey()]) {
      await bank.query('DELETE FROM notes');
      const script = (execution, _body, request) => bank.save('a').then(() => ending(execution, request));
      expect(await bank.outcome(script, '/optional', { key })).toEqual([status, names]);
    }
  });

  it('nothing is stored or marked as a replay', async () => {
    const count = async () => (await bank.query('SELECT 1 FROM onceover_keys')).length;
    const before = await count();
    bank.script = () => bank.save('a').then(() => ({ done: true }));
    expect([(await bank.send('/optional', { key: undefined })).json, await count()]).toEqual([
      { done: true },
      before,
    ]);
  });

  it("a plain handler's Refusal is its answer", async () => {
    bank.script = refuse;
    const { status, json } = await bank.send('/optional-plain', { key: undefined });
    expect([status, json, await bank.names()]).toEqual([409, soldOut.body, []]);
  });
});

describe('waiting handlers', () => {
  it.each<[string, (name) => Promise<unknown>]>([
    ['read', () => bank.notes.count()],
    ['written', (name) => bank.save(name)],
  ])('that have %s do not hold up an undecorated route', async (_what, work) => {
    const held = gate();
    let waiting = 0;
    bank.script = (execution, { name }) =>
      execution ? work(name).then(() => (waiting++, held.opened)) : bank.notes.count();
    const crowd = bank.crowd('/transactional', 10);
    await until('all ten to wait', () => waiting === 10);
    expect((await bank.send('/bare', { body: {} })).text).toBe('0');
    held.open();
    expect(new Set(statusesOf(await crowd))).toEqual(new Set([201]));
  });
});

it.each<[string, number, (seat) => Promise<unknown>]>([
  ['inserts', 10_000, (seat) => bank.bookings().insert({ seat })],
  ['saves', 2000, (seat) => bank.bookings().save({ seat })],
])('Promise.all of many %s commits them all', async (_what, length, write) => {
  bank.script = () => Promise.all(Array.from({ length }, (_, seat) => write(seat))).then(() => ({}));
  expect([(await bank.send('/lenient')).status, (await bank.seats()).length]).toEqual([201, length]);
});
