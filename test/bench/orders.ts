import { send } from '../support/http.js';
import { overHttp, type Contender } from './compare.js';
import type { Shot } from './load.js';
import type { Rig, Server } from './rig.js';

/** About 100 bytes. */
export const ORDER = JSON.stringify({
  item: 'salmon kibble',
  quantity: 2,
  customer: 'cus_8f3a2c91',
  note: 'Leave it at the door',
});

export const ORDERS_TABLE =
  'CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, item VARCHAR(255) NOT NULL)';

export async function startOrders(rig: Rig, protection: string, platform: string, env = {}, app = 'orders') {
  const database = await rig.database();
  const settings = { PROTECTION: protection, PLATFORM: platform, DATABASE_URL: database.url, ...env };
  return { ...(await rig.server(`test/bench/apps/${app}.ts`, settings)), database };
}

export function orders(
  server: Server,
  shot: () => Shot = () => ({}),
  connections?: number,
  path = '/orders',
): Contender {
  const next = () => ({ body: ORDER, headers: { 'x-account': '1' }, ...shot() });
  return overHttp(server, { path, next, status: 201, marker: '"status":"created"' }, connections);
}

export async function handlerRuns(server: Server): Promise<number> {
  return (await send(`${server.url}/runs`, { method: 'GET' })).json.runs;
}
