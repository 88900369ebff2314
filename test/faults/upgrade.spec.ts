import { randomBytes } from 'node:crypto';
import { LAST_RELEASE, released, RELEASES } from '../support/released.js';
import { callOf, LIMIT_MS, useDeployment } from './deployment.js';

const ENCRYPTION_KEYS = randomBytes(32).toString('base64');
const app = useDeployment({ HOOKS: 'on', ENCRYPTION_KEYS });

describe.each(
  Object.keys(RELEASES).flatMap((release) => [
    [release, 'without', {}],
    [release, 'with', { ENCRYPTION_KEYS }],
  ]),
)('keys that version %s wrote %s encryption', (release, _, env) => {
  const app = useDeployment(env);

  it(
    'replay and resume',
    async () => {
      const paid = callOf('/payments', 'paid');
      const failed = callOf('/payments', 'failed', { fail: true });
      const ordered = callOf('/orders', 'begun', { fail: true });
      const outcomes: string[] = [];
      for (const library of [{ LIBRARY: released('src/index.ts', release) }, {}]) {
        const instance = await app.start(library);
        for (const call of [paid, failed, ordered]) outcomes.push((await app.ask(instance, call)).outcome);
      }
      expect(outcomes.join(' ')).toBe('original original status_500 replay replay original');
      expect([failed.answers.size, app.runsOf(failed)]).toEqual([1, 1]);
      expect(await app.faultsOf([paid, ordered])).toEqual([]);
    },
    LIMIT_MS,
  );
});

test(
  'in a rolling deploy from the release, old and new processes replay and resume one another',
  async () => {
    const old = await app.start({ LIBRARY: released('src/index.ts', LAST_RELEASE) });
    const early = callOf('/orders', 'before the migration', { fail: true });
    expect((await app.ask(old, early)).response?.status).toBe(500);

    // The new process migrates the tables while the old one is under load.
    const calls = await app.roll([old], ['/payments', '/orders'], async () => {
      const next = await app.start();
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
