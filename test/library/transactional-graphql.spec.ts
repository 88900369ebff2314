import { ApolloDriver } from '@nestjs/apollo';
import { Args, Field, GraphQLModule, Int, Mutation, ObjectType, Query, Resolver } from '@nestjs/graphql';
import { DataSource } from 'typeorm';
import { Idempotent } from '../../src/index.js';
import { newKey, Order, useApps } from '../support/library-app.js';

@ObjectType()
class Invoice {
  @Field(() => Int) total: number;
}

describe('a transactional mutation', () => {
  const runs: number[] = [];

  @Resolver()
  class Shop {
    constructor(private readonly dataSource: DataSource) {}
    @Query(() => Int) unused() {}
    @Mutation(() => Invoice) @Idempotent({ transactional: true }) async order(@Args('item') item: string) {
      const orders = this.dataSource.getRepository(Order);
      await orders.insert({ item });
      if (runs.push(1) === 1) throw new Error('a passing error');
      return new (class {
        get total() {
          return orders.countBy({ item });
        }
      })();
    }
  }

  const apps = useApps({
    imports: [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })],
    providers: [Shop],
  });

  it('writes once, and its getters see its rows', async () => {
    const sending = { key: newKey(), body: { query: 'mutation { order(item: "tea") { total } }' } };
    const answers = [await apps.a.send('/graphql', sending), ...(await apps.twice('/graphql', sending))];
    expect(answers.map(({ json }) => json.data?.order.total)).toEqual([undefined, 1, 1]);
    expect([runs.length, await apps.countOrders('tea')]).toEqual([2, 1]);
  });
});
