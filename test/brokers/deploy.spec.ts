import { callOf, LIMIT_MS, useDeployment } from '../faults/deployment.js';
import { startRedis, useServer } from '../support/brokers/servers.js';

const app = useDeployment({ HOOKS: 'on', SIGNAL_EXIT: 'on' });
const redis = useServer(startRedis);
const start = (GRACE_MS: string) => app.start({ REDIS_PORT: String(redis.port), GRACE_MS });

test(
  'on SIGTERM, a handler finishes before another module closes its Redis client',
  async () => {
    const instance = await start('0');
    const { exchange, release } = await app.midHandler(instance, callOf('/payments', 'counted'), 'paid');
    const exiting = instance.stop('SIGTERM');
    await instance.life.waitFor(/Shutdown is waiting/);
    release();
    expect((await exchange).response?.status).toBe(201);
    expect(await exiting).toMatchObject({ signal: 'SIGTERM', stderr: '' });
  },
  LIMIT_MS,
);

test(
  'a rolling deploy under load, with Redis, Terminus and signal-exit, stores no error and answers every caller',
  async () => {
    const serving = await Promise.all([start('1000'), start('1000')]);
    const calls = await app.roll(serving, ['/payments', '/orders', '/purchases'], () => start('1000'));
    expect(await app.faultsOf(calls)).toEqual([]);
    expect(await app.database.query(`SELECT DISTINCT state, status FROM onceover_keys`)).toEqual([
      { state: 'completed', status: 201 },
    ]);
  },
  LIMIT_MS,
);
