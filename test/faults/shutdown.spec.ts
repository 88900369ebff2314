import { callOf, isReady, LIMIT_MS, useDeployment } from './deployment.js';
import { Callers } from './storm/callers.js';
import { until } from './wait.js';

const WAITING = /Shutdown is waiting for Routes\.pay \(execution [\da-f-]{36}\)/;

const app = useDeployment();

async function signalledInMidHandler(key: string, env: Record<string, string>) {
  const instance = await app.start(env);
  const held = await app.midHandler(instance, callOf('/payments', key), 'paid');
  return { ...held, instance, exiting: instance.stop('SIGTERM') };
}

describe('on SIGTERM', () => {
  test.concurrent(
    'a handler finishes though signal-exit is loaded, whose callbacks then run',
    async () => {
      const { instance, exchange, release, exiting } = await signalledInMidHandler('signal-exit', {
        SIGNAL_EXIT: 'on',
      });
      await instance.life.waitFor(WAITING);
      release();
      expect((await exchange).outcome).toBe('original');
      expect(await exiting).toMatchObject({
        signal: 'SIGTERM',
        stdout: expect.stringContaining('signal-exit ran'),
      });
    },
    LIMIT_MS,
  );

  test.concurrent(
    'an app with handleSignals: false and no hooks ends at once',
    async () => {
      const { exchange, exiting } = await signalledInMidHandler('unhandled', {
        SIGNAL_EXIT: 'on',
        OPTIONS: '{"handleSignals":false}',
      });
      expect([(await exiting).signal, (await exchange).outcome]).toEqual(['SIGTERM', 'no_answer']);
    },
    LIMIT_MS,
  );

  test.concurrent.each([
    ['with', 'on'],
    ['without', ''],
  ])(
    'an app %s hooks logs the hung handler that it waits for, and a second signal ends it',
    async (name, HOOKS) => {
      const { instance, exchange } = await signalledInMidHandler(`hung ${name}`, { HOOKS });
      await instance.life.waitFor(WAITING);
      expect([(await instance.stop('SIGTERM')).code, (await exchange).outcome]).toEqual([143, 'no_answer']);
    },
    LIMIT_MS,
  );

  test.concurrent(
    "only a new plain call is refused in Terminus's grace period",
    async () => {
      const instance = await app.start({ HOOKS: 'on', GRACE_MS: String(LIMIT_MS) });
      const earlier = callOf('/payments', 'before the grace');
      await app.ask(instance, earlier);
      void instance.stop('SIGTERM');
      await until('the health check to fail', async () => !(await isReady(instance)));
      const later = ['/orders', '/purchases', '/payments'].map((path) => callOf(path, `grace ${path}`));
      const exchanges = await Promise.all([earlier, ...later].map((call) => app.ask(instance, call)));
      expect(exchanges.map(({ outcome }) => outcome)).toEqual([
        'replay',
        'original',
        'original',
        'idempotency_store_unavailable',
      ]);
      expect(later.map(app.runsOf)).toEqual([1, 1, 0]);
    },
    LIMIT_MS,
  );
});

describe('a transactional key', () => {
  const env = { OPTIONS: '{"leaseMs":2000}' };
  let others: Callers;
  beforeAll(async () => void (others = new Callers([], [await app.start(env)])), LIMIT_MS);
  afterAll(() => others.close());

  test.concurrent(
    'can be retried a lease after kill -9',
    async () => {
      const [instance, call] = [await app.start(env), callOf('/purchases', 'killed')];
      await app.midHandler(instance, call, 'written');
      await instance.stop('SIGKILL');
      expect([await others.persist(call), app.runsOf(call), await app.writesOf(call)]).toEqual([
        'original',
        2,
        1,
      ]);
    },
    LIMIT_MS,
  );

  test.concurrent(
    'loses its locks while its owner is frozen, which then commits nothing',
    async () => {
      const [instance, call] = [await app.start(env), callOf('/purchases', 'frozen')];
      const { exchange, release } = await app.midHandler(instance, call, 'written');
      instance.life.child.kill('SIGSTOP');
      // The retry writes the row that the frozen owner has locked.
      expect(await others.persist(call)).toBe('original');
      instance.life.child.kill('SIGCONT');
      release();
      expect((await exchange).response?.status).toBe(500);
      expect([await others.persist(call), call.answers.size, await app.writesOf(call)]).toEqual([
        'replay',
        1,
        1,
      ]);
    },
    LIMIT_MS,
  );
});
