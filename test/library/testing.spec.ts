import { Body, ConflictException, Controller, Post } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { failNextCommit, PassThroughEngine, resetIdempotency } from '../../src/idempotency/testing/index.js';
import { CurrentExecution, IdempotencyService, Idempotent, type Execution } from '../../src/index.js';
import { newKey, Order, useApps, useProbe } from '../support/library-app.js';

const probe = useProbe();
const insertAll = (manager, items) => manager.insert(Order, items);

@Controller()
class Shop {
  constructor(private readonly dataSource: DataSource) {}

  @Post('plain') @Idempotent() plain(@Body() order) {
    return this.insert(order);
  }
  @Post('transactional') @Idempotent({ transactional: true }) transactional(@Body() order) {
    return this.insert(order);
  }
  @Post('stepped') @Idempotent({ resumable: true }) async stepped(
    @Body() order,
    @CurrentExecution() execution: Execution,
  ) {
    await probe.pass();
    await execution.transaction('save', (manager) => insertAll(manager, [order]));
  }
  @Post('careless') @Idempotent({ resumable: true }) careless(@Body() order) {
    return this.insert(order);
  }
  @Post('own') @Idempotent({ resumable: true }) async own(
    @Body() order,
    @CurrentExecution() execution: Execution,
  ) {
    await probe.pass();
    execution.onCommit((manager) => insertAll(manager, [order]));
  }
  @Post('shared') @Idempotent({ resumable: true }) async shared(
    @Body() order,
    @CurrentExecution() execution: Execution,
  ) {
    await probe.pass();
    execution.onCommit(insertAll, order);
  }
  @Post('supplied') @Idempotent({ transactional: true }) async supplied(
    @Body() order,
    @CurrentExecution() execution: Execution,
  ) {
    await probe.pass();
    await insertAll(execution.tx, [order]);
  }
  @Post('refuses') @Idempotent() refuses() {
    throw new ConflictException();
  }

  private async insert(order) {
    await probe.pass();
    await this.dataSource.manager.insert(Order, order);
  }
}

const apps = useApps({ controllers: [Shop] });
const newOrder = () => ({ key: newKey(), body: { item: newKey() } });

it.each([
  // The route, whether the answer is lost, its rows after the fault, the retry's status, then runs and rows in all.
  ['transactional', false, 0, 201, 2, 1],
  ['own', false, 0, 201, 2, 1],
  ['shared', false, 0, 201, 2, 1],
  ['stepped', false, 1, 201, 2, 1],
  ['careless', false, 1, 201, 2, 2],
  ['plain', false, 1, 500, 1, 1],
  ...['transactional', 'own', 'shared', 'stepped', 'plain'].map((route) => [route, true, 1, 201, 1, 1]),
])('failNextCommit on /%s, with answerLost: %s', async (route, answerLost, ...expected) => {
  const sending = newOrder();
  failNextCommit(apps.a.app, { answerLost });
  const first = await apps.a.send(`/${route}`, sending);
  expect([first.status, first.json.code]).toEqual([500, 'idempotency_commit_failed']);
  const rows = await apps.countOrders(sending.body.item);
  const { status } = await apps.a.send(`/${route}`, sending);
  expect([rows, status, probe.runs, await apps.countOrders(sending.body.item)]).toEqual(expected);
});

it.each([
  [false, 0, 2],
  [true, 1, 1],
])("fails the app's own transaction, with answerLost: %s", async (answerLost, rows, runs) => {
  const transaction = (work) =>
    apps.b.app
      .get(DataSource)
      .transaction((tx) => work(tx, async (text) => (await tx.query(text)).affectedRows));
  const { app, send } = await apps.start({ controllers: [Shop], options: { transaction } });
  const sending = newOrder();
  failNextCommit(app, { answerLost });
  const order = async () => [
    (await send('/supplied', sending)).status,
    await apps.countOrders(sending.body.item),
  ];
  expect([await order(), await order(), probe.runs]).toEqual([[500, rows], [201, 1], runs]);
});

it('fails one request of a shared commit, and not its neighbours', async () => {
  const orders = Array.from({ length: 6 }, newOrder);
  probe.close();
  const sent = Promise.all(orders.map((sending) => apps.a.send('/shared', sending)));
  await probe.entered(6);
  failNextCommit(apps.a.app);
  probe.open();
  const statuses = (await sent).map(({ status }) => status);
  expect(statuses.filter((status) => status === 500)).toHaveLength(1);
  const rows = await Promise.all(orders.map(({ body }) => apps.countOrders(body.item)));
  expect(rows).toEqual(statuses.map((status) => Number(status === 201)));
});

it('waits for a success of its own app, by any transport', async () => {
  failNextCommit(apps.a.app);
  expect((await apps.b.send('/plain', newOrder())).status).toBe(201);
  expect((await apps.a.send('/refuses', newOrder())).status).toBe(409);
  const running = apps.a.app.get(IdempotencyService).run({ scope: 'cron', key: newKey() }, () => 1);
  await expect(running).rejects.toMatchObject({ code: 'idempotency_commit_failed' });
});

it('is undone by resetIdempotency', async () => {
  failNextCommit(apps.a.app);
  await resetIdempotency(apps.a.app);
  expect((await apps.a.send('/plain', newOrder())).status).toBe(201);
});

it('refuses what would fail nothing', () => {
  expect(() => failNextCommit({ get: () => new PassThroughEngine() })).toThrow('needs MySQL');
  expect(() => failNextCommit(apps.a.app, { lost: true })).toThrow('lost');
});
