// An ordinary app: an injected repository, a tenant in nestjs-cls, and a subscriber that stamps it on each row.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, HttpException, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InjectRepository, TypeOrmModule } from '@nestjs/typeorm';
import { ClsModule, ClsServiceManager } from 'nestjs-cls';
import { Column, Entity, EventSubscriber, PrimaryGeneratedColumn, type Repository } from 'typeorm';
import {
  CurrentExecution,
  Deferred,
  deferredId,
  IdempotencyModule,
  Idempotent,
  Recoverable,
  type Execution,
} from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';
import type { Purchase } from '../storm/shop-checker.js';
import { report } from './report.js';

const { DATABASE_URL, MAIL_URL, IDEMPOTENCY_LEASE_MS, MAX_IN_FLIGHT, DEFECT } = process.env;
const cls = ClsServiceManager.getClsService<{ tenant: string }>();

/** The defect is a repository of another DataSource, whose writes no transaction of ours can take in. */
const itemSource = DEFECT ? 'other' : undefined;

@Entity('items')
class Item {
  @PrimaryGeneratedColumn() id!: number;
  @Column({ type: 'varchar' }) purchase!: string;
  @Column({ type: 'varchar' }) variant!: string;
  @Column({ type: 'varchar' }) tenant!: string;
}

@EventSubscriber()
class Stamper {
  beforeInsert({ entity }) {
    entity.tenant = cls.get('tenant');
  }
}

@Injectable()
class Purchases {
  constructor(@InjectRepository(Item, itemSource) private readonly items: Repository<Item>) {}

  /** Two rows, with time for a fault between them, and at times an error after them. */
  async save({ name, variant, declined }: Purchase, isSignUp = false) {
    const first = await this.items.save({ purchase: name, variant });
    if (isSignUp) await this.welcome(first.id, name);
    await sleep(Math.random() * 10);
    const { identifiers } = await this.items.insert({ purchase: name, variant });
    if (declined) throw new HttpException('Declined', 402);
    if (Math.random() < 0.02) throw new HttpException('A passing error', 500);
    return { ids: [first.id, identifiers[0]!.id] };
  }

  @Deferred('mail.welcome')
  async welcome(row: number, name: string) {
    const body = JSON.stringify({ id: deferredId(), row, name });
    const response = await fetch(MAIL_URL!, { method: 'POST', body });
    if (!response.ok) throw new Error(await response.text());
    await response.text();
  }

  @Recoverable('purchases.book')
  async book(execution: Execution, purchase: Purchase) {
    await execution.step('pay', () => report(execution, 'booking'));
    // A recovery has no request, so the tenant comes from the key.
    return cls.runWith({ tenant: execution.scope }, () =>
      execution.transaction('save', () => this.save(purchase)),
    );
  }
}

@Controller()
class ShopController {
  constructor(private readonly purchases: Purchases) {}

  @Post('purchases')
  @Idempotent({ transactional: true })
  purchase(@Body() purchase) {
    return this.purchases.save(purchase);
  }

  @Post('sign-ups')
  @Idempotent({ transactional: true })
  signUp(@Body() purchase) {
    return this.purchases.save(purchase, true);
  }

  @Post('bookings')
  @Idempotent({ resumable: true })
  book(@CurrentExecution() execution: Execution, @Body() purchase) {
    return this.purchases.book(execution, purchase);
  }
}

const storage = {
  ...connectionOptions(DATABASE_URL!),
  entities: [Item],
  subscribers: [Stamper],
  poolSize: 20,
  retryAttempts: 1,
};

@Module({
  imports: [
    TypeOrmModule.forRoot(storage),
    ...(itemSource ? [TypeOrmModule.forRoot({ ...storage, name: itemSource })] : []),
    TypeOrmModule.forFeature([Item], itemSource),
    ClsModule.forRoot({
      middleware: { mount: true, setup: (store, { headers }) => store.set('tenant', headers['x-tenant']) },
    }),
    IdempotencyModule.forRoot({
      scope: ({ headers }) => headers['x-tenant'],
      leaseMs: Number(IDEMPOTENCY_LEASE_MS),
      maxInFlight: MAX_IN_FLIGHT ? Number(MAX_IN_FLIGHT) : undefined,
    }),
  ],
  controllers: [ShopController],
  providers: [Purchases],
})
class ShopModule {}

const app = await NestFactory.create(ShopModule, { logger: ['error'] });
await app.enableShutdownHooks().listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
