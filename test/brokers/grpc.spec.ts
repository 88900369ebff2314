import { Metadata, status } from '@grpc/grpc-js';
import { Catch, Controller, UseFilters } from '@nestjs/common';
import { GrpcException, GrpcExceptionFilter, GrpcMethod, RpcException } from '@nestjs/microservices';
import { throwError } from 'rxjs';
import { CurrentExecution, IdempotencyService, Idempotent } from '../../src/index.js';
import { newKey, useProbe } from '../support/library-app.js';
import { answerOf, grpcOptions, useServices } from './services.js';

const probe = useProbe();
const services = useServices();

@Catch()
class Rethrow {
  catch = (error) => throwError(() => error);
}

function details() {
  const metadata = new Metadata();
  metadata.add('reason', 'funds');
  metadata.add('reason', 'limit');
  metadata.add('status-bin', Buffer.from([0, 255]));
  return { code: status.FAILED_PRECONDITION, details: 'declined', metadata };
}

@Controller()
class Shop {
  @GrpcMethod() @Idempotent() async pay() {
    await probe.pass();
    throw new RpcException(details());
  }
  @GrpcMethod() @UseFilters(Rethrow) @Idempotent() async caught() {
    await probe.pass();
    throw Object.assign(new Error('from another service'), details());
  }
  @GrpcMethod() @Idempotent({ required: false }) async refund() {
    return { run: await probe.pass() };
  }
  @GrpcMethod() @Idempotent({ resumable: true }) async book({ code }) {
    await probe.pass();
    throw new RpcException({ code, message: 'no' });
  }
  @GrpcMethod() @UseFilters(GrpcExceptionFilter) @Idempotent({ releaseOn: [429] }) async filtered({ code }) {
    await probe.pass();
    throw new GrpcException('no', code);
  }
  @GrpcMethod() @Idempotent() order(@CurrentExecution() execution) {
    execution.onCommit(() => Promise.reject(new Error('a bad write')));
    return { run: 1 };
  }
}

let shop, keys: IdempotencyService;
beforeAll(async () => {
  const transport = await grpcOptions();
  keys = (await services.serve(transport, { controllers: [Shop] })).get(IdempotencyService);
  shop = services.client<{ getService(name: string): unknown }>(transport).getService('Shop');
});

async function twice(method: string, data: object = {}) {
  const request = { idempotencyKey: newKey(), ...data };
  const errors = [
    (await answerOf(shop[method](request))).error,
    (await answerOf(shop[method](request))).error,
  ];
  return { errors, record: await keys.inspect({ scope: 'acme', key: request.idempotencyKey }) };
}

it.each(['pay', 'caught'])('replays the status and the metadata of an error (%s)', async (method) => {
  for (const error of (await twice(method)).errors) {
    expect(error).toMatchObject({ code: status.FAILED_PRECONDITION, details: 'declined' });
    expect(error.metadata.get('reason').join(', ')).toBe('funds, limit');
    expect(error.metadata.get('status-bin')).toEqual([Buffer.from([0, 255])]);
  }
  expect(probe.runs).toBe(1);
});

it('finds an optional key in the metadata behind a field that the loader filled in', async () => {
  const metadata = new Metadata();
  metadata.set('idempotency-key', newKey());
  for (let i = 0; i < 2; i++) expect(await answerOf(shop.refund({}, metadata))).toEqual({ run: 1 });
  expect([await answerOf(shop.refund({})), await answerOf(shop.refund({}))]).toEqual([
    { run: 2 },
    { run: 3 },
  ]);
});

it.each([
  ['INVALID_ARGUMENT', 400],
  ['UNAUTHENTICATED', 401],
  ['PERMISSION_DENIED', 403],
  ['NOT_FOUND', 404],
  ['ALREADY_EXISTS', 409],
])("stores a resumable handler's %s as a %i", async (name, http) => {
  const { errors, record } = await twice('book', { code: status[name] });
  expect([errors.map(({ code }) => status[code]), probe.runs]).toEqual([[name, name], 1]);
  expect(record).toMatchObject({ response: { status: http } });
});

it.each(['INTERNAL', 'UNAVAILABLE', 'DEADLINE_EXCEEDED', 'RESOURCE_EXHAUSTED'])(
  'runs it again after %s',
  async (name) => {
    const { errors } = await twice('book', { code: status[name] });
    expect([errors.map(({ code }) => status[code]), probe.runs]).toEqual([[name, name], 2]);
  },
);

it.each([
  ['RESOURCE_EXHAUSTED', 2],
  ['UNAVAILABLE', 1],
])("applies releaseOn to a plain handler's GrpcException (%s)", async (name, runs) => {
  const { errors } = await twice('filtered', { code: status[name] });
  expect([errors.map(({ code }) => status[code]), probe.runs]).toEqual([[name, name], runs]);
});

it('gives a failed commit, and its replay, as INTERNAL with our code', async () => {
  for (const error of (await twice('order')).errors)
    expect([error.code, error.metadata.get('idempotency-error')]).toEqual([
      status.INTERNAL,
      ['idempotency_commit_failed'],
    ]);
});
