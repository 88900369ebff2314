// The handler of writes.ts on PostgreSQL through Drizzle, protected by DBOS as PROTECTION says.
import 'reflect-metadata';
import { createRequire } from 'node:module';
import { Body, Controller, Headers, Module, Post } from '@nestjs/common';
import { createApp, listen } from './listen.js';

const { PEER_PATH, POSTGRES_URL, PROTECTION } = process.env;
const peer = createRequire(`${PEER_PATH}/`);
const { DBOS } = peer('@dbos-inc/dbos-sdk');
const { integer, pgTable, serial, varchar } = peer('drizzle-orm/pg-core');

const orders = pgTable('orders', { id: serial(), customer: varchar() });
const lines = pgTable('order_lines', { id: serial(), orderId: integer('order_id'), item: varchar() });
const pool = new (peer('pg').Pool)({ connectionString: POSTGRES_URL, max: 10, idleTimeoutMillis: 0 });
const database = peer('drizzle-orm/node-postgres').drizzle({ client: pool });

async function save(transaction, { customer, item }) {
  const [{ id }] = await transaction.insert(orders).values({ customer }).returning({ id: orders.id });
  await transaction.insert(lines).values({ orderId: id, item });
  return { id, status: 'created' };
}

const unprotected = (order) => database.transaction((transaction) => save(transaction, order));

function asTransaction() {
  const dataSource = new (peer('@dbos-inc/drizzle-datasource').DrizzleDataSource)('orders', pool);
  return dataSource.registerTransaction((order) => save(dataSource.client, order), { name: 'save' });
}

const step =
  PROTECTION === 'transaction' ? asTransaction() : DBOS.registerStep(unprotected, { name: 'save' });
const placeOrder = DBOS.registerWorkflow((order) => step(order), { name: 'placeOrder' });

@Controller()
class OrdersController {
  @Post('orders')
  create(
    @Body() order: object,
    @Headers('x-account') account: string,
    @Headers('idempotency-key') key: string,
  ) {
    if (PROTECTION === 'none') return unprotected(order);
    return DBOS.withNextWorkflowID(`${account}:${key}`, () => placeOrder(order));
  }
}

@Module({ controllers: [OrdersController] })
class AppModule {}

await pool.query(`
  CREATE TABLE orders (id SERIAL PRIMARY KEY, customer VARCHAR(255) NOT NULL);
  CREATE TABLE order_lines (id SERIAL PRIMARY KEY, order_id INT NOT NULL, item VARCHAR(255) NOT NULL)`);
// Its own records go through a second pool, as ours do.
DBOS.setConfig({ name: 'bench', systemDatabaseUrl: POSTGRES_URL, logLevel: 'error', runAdminServer: false });
if (PROTECTION !== 'none') await DBOS.launch();
await listen(await createApp(AppModule));
