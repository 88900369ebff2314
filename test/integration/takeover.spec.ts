import { Connection } from '../../src/shared/mysql/connection.js';
import { finish, openSite, range } from './engines.js';

const resumable = { resumable: true };

test('one retry takes a key over, with its steps, on a server where SKIP LOCKED takes no lock', async () => {
  const site = await openSite();
  const instances = await Promise.all(range(4).map(() => site.direct()));
  const keys = range(40).map((index) => `k${index}`);
  await Promise.all(
    keys.map(async (key) => {
      const run = await instances[0].own(key, resumable);
      await run.step('pay', () => 'paid');
      await finish(run, '', 500);
    }),
  );

  const query = Reflect.get(Connection.prototype, 'query');
  let stripped = 0;
  Reflect.set(Connection.prototype, 'query', function (text) {
    if (text.includes('SKIP LOCKED')) stripped++;
    return query.call(this, text.replace('FOR UPDATE SKIP LOCKED', ''));
  });
  await Promise.all(
    keys.map(async (key) => {
      const outcomes = await Promise.all(
        [...instances, ...instances].map((each) => each.ask(key, resumable)),
      );
      const runs = outcomes.filter((outcome) => outcome !== 'request_in_progress');
      expect(runs.map((run) => run.attempt)).toEqual([2]);
      expect(await runs[0].step('pay', () => 'paid again')).toBe('paid');
    }),
  );
  expect(stripped).toBeGreaterThan(0);
});
