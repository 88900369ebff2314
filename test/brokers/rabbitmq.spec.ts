import { BadRequestException, Controller } from '@nestjs/common';
import { Ctx, EventPattern, RpcException } from '@nestjs/microservices';
import { ListenersController } from '@nestjs/microservices/listeners-controller.js';
import { catchError, EMPTY, forkJoin, tap } from 'rxjs';
import { Idempotent, type IdempotentOptions } from '../../src/index.js';
import { eventually, newKey, useProbe } from '../support/library-app.js';
import { ack, useQueues } from './queues.js';
import { answerOf, useServices } from './services.js';

const probe = useProbe();
const services = useServices();
const consumer = useQueues(services);

const nack = (context, requeue) => context.getChannelRef().nack(context.getMessage(), false, requeue);
const around = (operator) => ({
  intercept: (call, next) => next.handle().pipe(operator(call.getArgByIndex(1))),
});
const acksAtTheEnd = around((context) => tap({ complete: () => ack(context) }));
const catchesAndAcks = around((context) => catchError(() => (ack(context), EMPTY)));

const STYLES = {
  'in the handler': { inHandler: ack },
  'in an interceptor': { interceptors: [acksAtTheEnd] },
  'in both': { inHandler: ack, interceptors: [acksAtTheEnd] },
  'with allUpTo': { inHandler: (context) => ack(context, true) },
  nowhere: {},
};

const MODES: [string, IdempotentOptions][] = [
  ['plain', {}],
  ['resumable', { resumable: true }],
  ['transactional', { transactional: true }],
];

const failOnce = (run: number) => {
  if (run === 1) throw new Error('a passing error');
};

describe.each(Object.entries(STYLES))('acknowledging %s', (_name, style) => {
  it.each(MODES)('settles an event and its duplicates once (%s)', async (_mode, mode) => {
    const queue = await consumer(style, mode);
    for (let i = 0; i < 3; i++) await queue.emit();
    await queue.expectEnd({ runs: 1, rows: 1, dead: 0 });
  });

  it('leaves an event with the broker until its commit', async () => {
    probe.close();
    const queue = await consumer({ ...style, inCommit: () => probe.pass() });
    await queue.emit();
    await probe.entered();
    await queue.app.unwrap<{ close(): Promise<void> }>().close();
    await eventually(async () => (await queue.waiting()) === 1);
  });
});

describe.each(MODES)('a %s handler', (name, mode) => {
  const isPlain = name === 'plain';
  const runsAgain = isPlain ? { runs: 1, rows: 0, dead: 1 } : { runs: 2, rows: 1, dead: 0 };

  it('gets an event again if its commit fails after the acknowledgement', async () => {
    const queue = await consumer({ inHandler: ack, inCommit: failOnce }, mode);
    await queue.emit();
    await queue.expectEnd(runsAgain);
  });

  it('loses no event to a passing error', async () => {
    const queue = await consumer({ inHandler: (_context, run) => failOnce(run) }, mode);
    await queue.emit();
    await queue.expectEnd(runsAgain);
  });

  it('runs again after its own nack with requeue', async () => {
    const queue = await consumer({ inHandler: (context, run) => run === 1 && nack(context, true) }, mode);
    await queue.emit();
    await queue.expectEnd({ runs: 2, rows: 1, dead: 0 });
  });

  it('does not take an event that it rejected for handled when it comes back', async () => {
    const queue = await consumer({ inHandler: (context, run) => run === 1 && nack(context, false) }, mode);
    await queue.emit();
    await queue.emit();
    await queue.expectEnd({ ...runsAgain, dead: runsAgain.dead + 1 });
  });
});

it('does not count an acknowledgement from a handler whose writes then roll back', async () => {
  const inHandler = (context, run) => (ack(context), failOnce(run));
  const queue = await consumer({ inHandler }, { transactional: true });
  await queue.emit();
  await queue.expectEnd({ runs: 2, rows: 1, dead: 0 });
});

it('rejects, and reports once, an event whose plain handler acknowledges and then throws', async () => {
  const queue = await consumer({ inHandler: (context) => (ack(context), failOnce(1)) });
  await queue.emit();
  await queue.expectEnd({ runs: 1, rows: 0, dead: 1 });
  expect(services.letters.filter(({ data }) => data.item === queue.event.item)).toHaveLength(1);
});

it('obeys an interceptor that acknowledges a failure and lets the error go on', async () => {
  const interceptors = [around((context) => tap({ error: () => ack(context) }))];
  const queue = await consumer({ interceptors, inHandler: () => failOnce(1) }, { resumable: true });
  await queue.emit();
  await queue.expectEnd({ runs: 1, rows: 0, dead: 0 });
});

it.each([
  [{}, {}],
  [{ interceptors: [acksAtTheEnd] }, {}],
  [{}, { nackOnInternalError: true }],
])('rejects each delivery of a stored failure (%#)', async (style, options) => {
  const queue = await consumer({ ...style, inHandler: () => failOnce(1) }, {}, options);
  for (let i = 0; i < 3; i++) await queue.emit();
  await queue.expectEnd({ runs: 1, rows: 0, dead: 3 });
});

// Nest 11 has no such option.
if (process.env.SUITE !== 'nest11') {
  it('lets nackOnInternalError reject an event that could be retried', async () => {
    const queue = await consumer(
      { inHandler: () => failOnce(1) },
      { resumable: true },
      { nackOnInternalError: true },
    );
    await queue.emit();
    await queue.expectEnd({ runs: 1, rows: 0, dead: 1 });
  });
}

it("lets the handler's reject count towards a quorum queue's delivery limit", async () => {
  const inHandler = (context) => context.getChannelRef().reject(context.getMessage(), true);
  const limits = { 'x-queue-type': 'quorum', 'x-delivery-limit': 1 };
  const queue = await consumer({ inHandler, queueArguments: limits });
  await queue.emit();
  await eventually(() => queue.seen.runs === 2);
  await queue.expectEnd({ runs: 2, rows: 0, dead: 1 });
});

it('rejects an event that a pipe refuses', async () => {
  const transform = (value) => (value.item ? Promise.reject(new BadRequestException()) : value);
  const queue = await consumer({ pipes: [{ transform }] }, { resumable: true });
  await queue.emit();
  await queue.expectEnd({ runs: 0, rows: 0, dead: 1 });
});

it('rejects an event whose key cannot be read, and keeps one whose scope could not be fetched', async () => {
  const scope = async () =>
    (await probe.pass()) === 1 ? Promise.reject(new TypeError('fetch failed')) : 'a';
  const queue = await consumer({}, { key: (event) => event.order.id, scope });
  await queue.emit();
  await queue.emit({ ...queue.event, order: { id: newKey() } });
  await queue.expectEnd({ runs: 1, rows: 1, dead: 1 });
});

describe('an event with no key, where none is required', () => {
  const givenUp = { runs: 1, rows: 0, dead: 1 };
  const runAgain = { runs: 2, rows: 1, dead: 0 };
  const fails = (_context, run) => failOnce(run);
  const refuses = () => Promise.reject(new BadRequestException());
  const releases = (_context, run, execution) => run === 1 && (execution.release(), failOnce(run));

  it.each([
    ['does not run a plain handler again', {}, { inHandler: fails }, givenUp],
    ['does not repeat steps that nothing has saved', { resumable: true }, { inHandler: fails }, givenUp],
    ['is given up after a 4xx', { transactional: true }, { inHandler: refuses }, givenUp],
    ['comes again after a release', {}, { inHandler: releases }, runAgain],
    [
      'outlives an early acknowledgement',
      { transactional: true },
      { inHandler: ack, inCommit: failOnce },
      runAgain,
    ],
  ])('%s', async (_name, mode, setup, expected) => {
    const queue = await consumer(setup, { ...mode, required: false });
    await queue.emit({ item: queue.event.item });
    await queue.expectEnd(expected);
  });
});

describe('with an interceptor that catches every error and acknowledges', () => {
  it('rejects an event with no key, and one in conflict', async () => {
    const queue = await consumer({ interceptors: [catchesAndAcks] });
    for (const data of [{ item: 'no key' }, queue.event, { ...queue.event, item: 'other' }])
      await queue.emit(data);
    await queue.expectEnd({ runs: 1, rows: 1, dead: 2 });
  });

  it('keeps an event while the store is away', async () => {
    const counts = around(() => tap({ error: () => void probe.pass() }));
    const queue = await consumer({ interceptors: [catchesAndAcks, counts] });
    await services.withoutStore(() => queue.emit().then(() => probe.entered(2)));
    await queue.expectEnd({ runs: 1, rows: 1, dead: 0 });
  });

  it("obeys it for the handler's own error", async () => {
    const queue = await consumer(
      { interceptors: [catchesAndAcks], inHandler: () => failOnce(1) },
      { resumable: true },
    );
    await queue.emit();
    await queue.expectEnd({ runs: 1, rows: 0, dead: 0 });
  });
});

describe('with several handlers', () => {
  it("does not let an unprotected one's acknowledgement go before the commit", async () => {
    @Controller()
    class Hasty {
      @EventPattern('paid') paid(@Ctx() context) {
        ack(context);
      }
    }
    const queue = await consumer({ siblings: [Hasty], inCommit: failOnce }, { resumable: true });
    await queue.emit();
    await queue.expectEnd({ runs: 2, rows: 1, dead: 0 });
  });

  it("waits for the commit where Nest's join ends with the first empty stream, as in Nest 11.0", async () => {
    @Controller()
    class Silent {
      @EventPattern('paid') paid(@Ctx() context) {
        ack(context);
        return EMPTY;
      }
    }
    const nest = ListenersController.prototype;
    const join = Reflect.get(nest, 'forkJoinHandlersIfAttached');
    nest.forkJoinHandlersIfAttached = function (result, args, { next }) {
      if (!next) return result;
      return forkJoin([result, next(...(args as [unknown]))].map((each) => this.transformToObservable(each)));
    };
    try {
      const queue = await consumer({ siblings: [Silent], inCommit: failOnce }, { resumable: true });
      await queue.emit();
      await eventually(() => queue.seen.runs === 2);
      await queue.expectEnd({ runs: 2, rows: 1, dead: 0 });
    } finally {
      nest.forkJoinHandlersIfAttached = join;
    }
  });

  it('runs again only the one that asked for it', async () => {
    @Controller()
    class Mailer {
      @EventPattern('paid') @Idempotent() async paid(@Ctx() context) {
        if ((await probe.pass()) === 1) nack(context, true);
      }
    }
    const queue = await consumer({ siblings: [Mailer], inHandler: () => probe.entered() });
    await queue.emit();
    await queue.expectEnd({ runs: 1, rows: 1, dead: 0 });
    expect(probe.runs).toBe(2);
  });

  it('keeps allUpTo from settling an earlier event that has not committed', async () => {
    probe.close();
    const inHandler = (context, run) => (run === 1 ? probe.pass() : ack(context, true));
    const queue = await consumer({ inHandler }, {}, { prefetchCount: 2 });
    await queue.emit();
    await probe.entered();
    await queue.emit({ ...queue.event, idempotencyKey: newKey() });
    await queue.emit({}, 'end');
    await eventually(() => queue.seen.ends === 1);
    await queue.app.unwrap<{ close(): Promise<void> }>().close();
    await eventually(async () => (await queue.waiting()) >= 1);
  });
});

describe('a request', () => {
  it('is replayed and acknowledged, whatever the order of its pattern', async () => {
    const { client, event, expectEnd } = await consumer({ inHandler: ack });
    expect(await answerOf(client.send({ cmd: 'pay', role: 'shop' }, event))).toEqual({ run: 1 });
    expect(await answerOf(client.send({ role: 'shop', cmd: 'pay' }, event))).toEqual({ run: 1 });
    await expectEnd({ runs: 1, rows: 1, dead: 0 });
  });

  it('is not run again behind the back of a caller that was told of its failure', async () => {
    const inHandler = () => Promise.reject(new RpcException('later'));
    const { client, event, expectEnd } = await consumer({ inHandler }, { resumable: true });
    expect(await answerOf(client.send({ role: 'shop', cmd: 'pay' }, event))).toHaveProperty('error');
    await expectEnd({ runs: 1, rows: 0, dead: 1 });
  });
});
