import { ApolloDriver } from '@nestjs/apollo';
import {
  ClassSerializerInterceptor,
  NotFoundException,
  Scope,
  Injectable,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import {
  Args,
  createUnionType,
  Field,
  GraphQLModule,
  Int,
  Mutation,
  ObjectType,
  Query,
  Resolver,
} from '@nestjs/graphql';
import { Exclude } from 'class-transformer';
import { GraphQLError } from 'graphql';
import { catchError, of } from 'rxjs';
import { CurrentExecution, Idempotent, type Execution } from '../../src/index.js';
import { newKey, useApps, useProbe, type RunningApp } from '../support/library-app.js';
import { schemaPipe } from './schema-pipe.js';

const probe = useProbe();

@ObjectType()
class Receipt {
  @Field(() => Int) run: number;
  @Field(() => Date) at = new Date();
  constructor(run: number) {
    this.run = run;
  }
  @Field(() => String) get label() {
    return `receipt ${this.run}`;
  }
}

@ObjectType()
class Profile {
  @Field(() => Int) run = probe.runs;
  @Field(() => String, { nullable: true }) @Exclude() secret = 'top-secret';
}

@ObjectType()
class Invoice {
  @Field(() => Int) total: number;
  @Field(() => String) customer: string;
  @Field(() => String, { nullable: true }) note: string;
}

/** GraphQL takes any object that has the type's fields. */
class InvoiceModel {
  #cents = 1250;
  customer = Promise.resolve('Ada');
  note = Promise.reject(new Error('no note'));
  get total() {
    return this.#cents;
  }
}

const Either = createUnionType({ name: 'Either', types: () => [Receipt, Profile] });

@Resolver()
@Idempotent()
class Payments {
  @Query(() => Int) count() {
    return probe.pass();
  }
  @Mutation(() => Receipt, { nullable: true })
  async pay(@Args('amount') _amount: number, @Args('idempotencyKey', { nullable: true }) _key?: string) {
    return new Receipt(await probe.pass());
  }
  @Mutation(() => Int)
  @UsePipes({ transform: (amount) => schemaPipe.transform({ amount }).amount })
  schema(@Args('amount') _amount: number, @CurrentExecution() execution: Execution) {
    return execution.step('pay', () => probe.pass());
  }
  @Mutation(() => Int)
  @UseInterceptors({ intercept: (_context, next) => next.handle().pipe(catchError(() => of(0))) })
  forgiving(@Args('amount') _amount: number) {
    return probe.pass();
  }
  @Mutation(() => [Invoice]) async invoices() {
    await probe.pass();
    return [new InvoiceModel()];
  }
  @Mutation(() => [Either]) async either() {
    return [new Receipt(await probe.pass())];
  }
  @Mutation(() => Profile) @UseInterceptors(ClassSerializerInterceptor) async profile() {
    await probe.pass();
    return new Profile();
  }
  @Mutation(() => String) async bare(_root, _args, _context, info) {
    return `${info.fieldName} ${await probe.pass()}`;
  }
  @Mutation(() => Int, { nullable: true }) async fail(@Args('how') how: string) {
    await probe.pass();
    if (how === 'http') throw new NotFoundException('no such order');
    throw how === 'bug'
      ? new TypeError('a bug')
      : new GraphQLError('declined', { extensions: { code: 'DECLINED' } });
  }
}

@Resolver()
@Injectable({ scope: Scope.REQUEST })
class PerRequest {
  @Mutation(() => Int) @Idempotent({ resumable: true }) async resume(
    @CurrentExecution() execution: Execution,
  ) {
    const run = await execution.step('pay', () => probe.pass());
    if (execution.attempt === 1) throw new Error('after paying');
    return run;
  }
}

describe('GraphQL', () => {
  const apps = useApps({
    imports: [
      GraphQLModule.forRoot({
        driver: ApolloDriver,
        autoSchemaFile: true,
        includeStacktraceInErrorResponses: false,
      }),
    ],
    providers: [Payments, PerRequest],
  });
  const ask = async (app: RunningApp, query: string, key?: string, account = 'acme') =>
    (await app.send('/graphql', { key, body: { query }, headers: { 'x-account': account } })).json;
  const twice = async (query: string) =>
    (await apps.twice('/graphql', { body: { query } })).map(({ json }) => json);

  it.each([
    ['pay(amount: 1) { run at label }', { pay: { run: 1, at: expect.any(String), label: 'receipt 1' } }],
    ['either { ... on Receipt { label } }', { either: [{ label: 'receipt 1' }] }],
    ['profile { run secret }', { profile: { run: 1, secret: null } }],
    ['schema(amount: 1)', { schema: 1 }],
    ['bare', { bare: 'bare 1' }],
  ])('replays %s', async (field, data) => {
    const [first, second] = await twice(`mutation { ${field} }`);
    expect([first, second, probe.runs]).toEqual([{ data }, first, 1]);
    expect(await apps.storedText()).not.toContain('top-secret');
  });

  it('runs each mutation of a request once, whatever its alias and selection on a retry', async () => {
    const key = newKey();
    const first = await ask(apps.a, 'mutation { a: pay(amount: 1) { run } b: pay(amount: 1) { run } }', key);
    const retry = await ask(
      apps.b,
      'mutation { x: pay(amount: 1) { label } y: pay(amount: 1) { run } }',
      key,
    );
    expect([first.data, retry.data, probe.runs]).toEqual([
      { a: { run: 1 }, b: { run: 2 } },
      { x: { label: 'receipt 1' }, y: { run: 2 } },
      2,
    ]);
  });

  it('takes a key from an argument, for each account', async () => {
    const query = `mutation { pay(amount: 1, idempotencyKey: "${newKey()}") { run } }`;
    const runs = [
      await ask(apps.a, query),
      await ask(apps.b, query, newKey()),
      await ask(apps.b, query, undefined, 'other'),
    ];
    expect(runs.map(({ data }) => data.pay.run)).toEqual([1, 1, 2]);
  });

  it.each([
    ['http', 'no such order'],
    ['graphql', 'declined'],
    ['bug', 'a bug'],
  ])('replays an error of the kind %s', async (how, message) => {
    const [first, second] = await twice(`mutation { fail(how: "${how}") }`);
    expect([first.errors[0].message, second, probe.runs]).toEqual([message, first, 1]);
  });

  it('refuses in the field’s error', async () => {
    const key = newKey();
    const refusal = async (amount: number, header?: string) =>
      (await ask(apps.b, `mutation { pay(amount: ${amount}) { run } }`, header)).errors?.[0].extensions;
    expect(await refusal(1)).toEqual({ code: 'idempotency_key_required', statusCode: 400 });
    probe.close();
    const first = refusal(1, key);
    await probe.entered();
    expect(await refusal(1, key)).toEqual({ code: 'request_in_progress', statusCode: 409, retryAfter: 1 });
    expect(await refusal(2, key)).toEqual({ code: 'idempotency_conflict', statusCode: 409 });
    probe.open();
    expect([await first, probe.runs]).toEqual([undefined, 1]);
  });

  it('resumes in a request-scoped resolver', async () => {
    const [first, second] = await twice('mutation { resume }');
    expect([first.errors[0].message, second.data, probe.runs]).toEqual(['after paying', { resume: 1 }, 1]);
  });

  it('leaves queries alone', async () => {
    expect(await twice('{ count }')).toEqual([{ data: { count: 1 } }, { data: { count: 2 } }]);
  });
});

describe('a result with getters and promises', () => {
  const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
  const apps = useApps({ imports, providers: [Payments] });

  it('gives a retry the same data and the same errors', async () => {
    const body = { query: 'mutation { invoices { total customer note } }' };
    for (const { json } of await apps.twice('/graphql', { body })) {
      expect(json.data).toEqual({ invoices: [{ total: 1250, customer: 'Ada', note: null }] });
      expect(json.errors).toMatchObject([{ message: 'no note', path: ['invoices', 0, 'note'] }]);
    }
    expect(probe.runs).toBe(1);
  });
});

describe('an interceptor that catches every error', () => {
  const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
  const apps = useApps({ imports, providers: [Payments] });

  it('hides neither a replay nor a refusal', async () => {
    const key = newKey();
    const ask = async (amount) =>
      (await apps.a.send('/graphql', { key, body: { query: `mutation { forgiving(amount: ${amount}) }` } }))
        .json;
    expect([await ask(1), await ask(1), await ask(2)]).toMatchObject([
      { data: { forgiving: 1 } },
      { data: { forgiving: 1 } },
      { errors: [{ extensions: { code: 'idempotency_conflict' } }] },
    ]);
  });
});
