import { randomBytes } from 'node:crypto';
import { released } from '../support/released.js';
import { callOf, LIMIT_MS, useDeployment } from './deployment.js';

const app = useDeployment({ HOOKS: 'on', ENCRYPTION_KEYS: randomBytes(32).toString('base64') });

test(
  'in a rolling deploy from the release, old and new processes replay and resume one another',
  async () => {
    const old = await app.start({ LIBRARY: released('src/index.ts') });
    const early = callOf('/orders', 'before the migration', { fail: true });
    expect((await app.ask(old, early)).response?.status).toBe(500);

    // The new process migrates the tables while the old one is under load. That one cannot read keyed hashes.
    const calls = await app.roll([old], ['/payments', '/orders'], async () => {
      const next = await app.start({ OPTIONS: '{"keyedHashes":false}' });
      expect((await app.ask(next, early)).outcome).toBe('original');
      for (const [name, first, second] of [
        ['old', old, next],
        ['new', next, old],
      ] as const) {
        const paid = callOf('/payments', `paid by ${name}`, { label: 'a label' });
        const failed = callOf('/payments', `failed by ${name}`, { fail: true });
        const ordered = callOf('/orders', `begun by ${name}`, { fail: true });
        const outcomes: string[] = [];
        for (const call of [paid, failed, ordered])
          for (const instance of [first, second, first])
            outcomes.push((await app.ask(instance, call)).outcome);
        expect(outcomes.join(' ')).toBe(
          'original replay replay original replay replay status_500 original replay',
        );
        expect([failed.answers.size, app.runsOf(failed)]).toEqual([1, 1]);
        expect(await app.faultsOf([paid, ordered])).toEqual([]);
      }
      return next;
    });
    expect(await app.faultsOf([early, ...calls])).toEqual([]);
  },
  LIMIT_MS,
);
