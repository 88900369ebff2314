import { setTimeout as sleep } from 'node:timers/promises';
import { built } from '../support/build.js';
import { send } from '../support/http.js';
import { createDatabase, type TestDatabase } from '../support/mysql.js';
import { Call, Callers, inParallel } from './storm/callers.js';
import { Instance } from './storm/instance.js';
import { Outside } from './storm/outside.js';
import { until } from './wait.js';

export const LIMIT_MS = 180_000;

export const callOf = (path: string, key: string, body = {}) => new Call(key, [body], undefined, path);

export const isReady = ({ life }: Instance) =>
  send(`${life.url}/health`, { method: 'GET' }).then(
    ({ status }) => status === 200,
    () => false,
  );

/** Processes of `apps/deployed-app.ts` on an app's own database, for the enclosing `describe`. */
export function useDeployment(shared: Record<string, string> = {}) {
  const instances: Instance[] = [];
  const deployment = {
    database: undefined as unknown as TestDatabase,
    outside: undefined as unknown as Outside,
    callers: new Callers([], []),

    start(env: Record<string, string> = {}) {
      const instance = new Instance('test/faults/apps/deployed-app.ts', {
        LIBRARY: built('src/index.ts'),
        DATABASE_URL: deployment.database.url,
        RECORDER_URL: deployment.outside.recorder.url,
        ...shared,
        ...env,
      });
      instances.push(instance);
      return instance.start();
    },

    ask: (instance: Instance, call: Call) => deployment.callers.once(call, undefined, instance),

    /** Sends the call to `instance`, and keeps its handler waiting at `point` until `release`. */
    async midHandler(instance: Instance, call: Call, point: string) {
      const { arrived, release } = deployment.outside.hold(call.key, point);
      const exchange = deployment.ask(instance, call);
      await arrived;
      return { exchange, release };
    },

    runsOf: ({ key }: Call) =>
      deployment.outside.recorder.calls.filter((report) => report.key === key).length,

    async writesOf({ key }: Call) {
      const [row] = await deployment.database.query('SELECT writes FROM orders WHERE name=?', [key]);
      return row?.writes ?? 0;
    },

    /**
     * Replaces each of `serving` under load, behind a balancer that follows their health checks. Resolves to
     * the calls, once each has had its first answer again.
     */
    async roll(serving: Instance[], paths: string[], replace: () => Promise<Instance>): Promise<Call[]> {
      const [all, ready] = [[...serving], [...serving]];
      const callers = new Callers([], ready);
      const served = (more: number) => {
        const target = callers.calls.size + more;
        return until(`${more} more calls`, () => callers.calls.size >= target);
      };
      let over = false;
      const balance = async () => {
        for (; !over; await sleep(100)) {
          const healthy = await Promise.all(all.map(isReady));
          ready.splice(0, ready.length, ...all.filter((_, index) => healthy[index]));
        }
      };
      const load = async () => {
        while (!over) {
          const count = callers.calls.size;
          await callers.persist(callOf(paths[count % paths.length]!, `rolled-${count}`));
        }
      };
      deployment.outside.delay = () => sleep(Math.random() * 300);
      const running = Promise.all([balance(), inParallel(24, load)]);
      try {
        for (const old of serving) {
          const next = await replace();
          all.push(next);
          await until('the balancer to see it', () => ready.includes(next));
          await served(50);
          expect(await old.stop('SIGTERM')).toMatchObject({ signal: 'SIGTERM' });
        }
        await served(50);
      } finally {
        over = true;
        await running;
        deployment.outside.delay = undefined;
      }
      await callers.review();
      callers.close();
      return [...callers.calls];
    },

    /** The calls that did not end with one 201 and their work done once. */
    async faultsOf(calls: Call[]) {
      const faults: object[] = [];
      for (const call of calls) {
        const { key, path, lost, answers, refusals } = call;
        const [runs, writes] = [deployment.runsOf(call), await deployment.writesOf(call)];
        const isAnswered = answers.size === 1 && [...answers.keys()][0]!.includes('"status":201');
        // A transactional handler that was rolled back runs again.
        const isOnce = (runs === 1 || path === '/purchases') && writes === (path === '/payments' ? 0 : 1);
        if (!isAnswered || !isOnce || lost || refusals.size > 0)
          faults.push({ key, path, answers, refusals, runs, writes });
      }
      return faults;
    },
  };

  beforeAll(async () => {
    [deployment.database, deployment.outside] = await Promise.all([createDatabase(), Outside.start()]);
    await deployment.database.query('CREATE TABLE orders (name VARBINARY(191) PRIMARY KEY, writes INT)');
  });
  afterAll(async () => {
    deployment.callers.close();
    await Promise.all(instances.map((instance) => instance.close()));
    await Promise.all([deployment.outside.close(), deployment.database.drop()]);
  });
  return deployment;
}
