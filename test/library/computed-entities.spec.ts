import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Post } from '@nestjs/common';
import { GraphQLModule, Mutation, Resolver } from '@nestjs/graphql';
import { DataSource } from 'typeorm';
import { CurrentExecution, Idempotent, type Execution } from '../../src/index.js';
import { newKey, Order, useApps, useProbe } from '../support/library-app.js';

const probe = useProbe();

Object.defineProperties(Order.prototype, {
  label: {
    get() {
      return `one ${this.item}`;
    },
  },
  total: {
    get() {
      throw new Error('The lines are not loaded');
    },
  },
});

/** As Vendure does for each entity that it loads. */
function withOwnGetters(order: Order, names: string[]) {
  for (const name of names)
    Object.defineProperty(order, name, {
      get: () => Reflect.get(Order.prototype, name, order),
      enumerable: true,
    });
  return order;
}

@Resolver()
@Controller()
class Shop {
  constructor(private readonly dataSource: DataSource) {}

  @Mutation() @Idempotent({ transactional: true }) async entity() {
    return withOwnGetters(await this.save(), ['label', 'total']);
  }
  @Mutation() @Idempotent() async literal() {
    return Object.defineProperties(
      { item: (await this.save()).item },
      {
        label: { get: () => 'one tea', enumerable: true },
        total: { ...Object.getOwnPropertyDescriptor(Order.prototype, 'total'), enumerable: true },
      },
    );
  }
  @Mutation() @Idempotent() async unsavable() {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    return { item: (await this.save()).item, first: Promise.resolve(), proxy };
  }
  @Post('step') @Idempotent({ resumable: true }) step(@CurrentExecution() execution: Execution) {
    return execution.transaction('save', async () => withOwnGetters(await this.save(), ['label']));
  }
  @Post('shared') @Idempotent() async shared(@CurrentExecution() execution: Execution) {
    const insertLabels = (manager, orders) => manager.insert(Order, { item: `${orders[0].label}, shared` });
    execution.onCommit(insertLabels, withOwnGetters(await this.save(), ['label', 'total']));
  }

  private async save() {
    await probe.pass();
    return this.dataSource.manager.save(Object.assign(new Order(), { item: 'tea' }));
  }
}

const typeDefs = `type Query { unused: Int }
  type Order { item: String, label: String, total: Int }
  type Mutation { entity: Order, literal: Order, unsavable: Order }`;

const apps = useApps({
  imports: [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })],
  providers: [Shop],
  controllers: [Shop],
});

const mutate = (key: string, fields: string) =>
  apps.a.send('/graphql', { key, body: { query: `mutation { ${fields} }` } }).then(({ json }) => json);

it.each(['entity', 'literal'])("a getter of a mutation's %s throws only if it is selected", async (name) => {
  const key = newKey();
  const answer = { data: { [name]: { item: 'tea', label: 'one tea' } } };
  const twice = [await mutate(key, `${name} { item label }`), await mutate(key, `${name} { item label }`)];
  expect(twice).toEqual([answer, answer]);
  expect((await mutate(key, `${name} { total }`)).errors[0].message).toBe('The lines are not loaded');
  expect(probe.runs).toBe(1);
});

it('a result that cannot be saved reaches its caller, and ends its key', async () => {
  const key = newKey();
  expect(await mutate(key, 'unsavable { item }')).toEqual({ data: { unsavable: { item: 'tea' } } });
  const { errors } = await mutate(key, 'unsavable { item }');
  expect([errors[0].extensions.code, probe.runs]).toEqual(['idempotency_response_too_large', 1]);
});

it("a step's entity keeps its computed members in JSON", async () => {
  expect((await apps.a.send('/step', { key: newKey() })).json).toMatchObject({ label: 'one tea' });
});

it('a shared onCommit write takes such an entity', async () => {
  expect((await apps.a.send('/shared', { key: newKey() })).status).toBe(201);
  expect(await apps.countOrders('one tea, shared')).toBe(1);
});
