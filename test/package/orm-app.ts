// An app on one of the ORMs of docs/orms.md. EXAMPLE is that page's code for it, as a module.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { ClsPluginTransactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { mysqlTable, text } from 'drizzle-orm/mysql-core';
import { ClsModule } from 'nestjs-cls';
import { DataSource } from 'typeorm';
import { CurrentExecution, Idempotent } from '../../src/index.js';
import { connectionOptions } from '../../src/shared/mysql/url.js';

const { ORM, EXAMPLE, DATABASE_URL } = process.env;
const INSERT = 'INSERT INTO orders (name) VALUES (?)';

const insert = {
  Drizzle: (tx, name) => tx.insert(mysqlTable('orders', { name: text() })).values({ name }),
  Kysely: (tx, name) => tx.insertInto('orders').values({ name }).execute(),
  Prisma: (tx, name) => tx.orders.create({ data: { name } }),
  TypeORM: (tx, name) => tx.query(INSERT, [name]),
  'nestjs-cls': (_tx, name) =>
    TransactionHost.getInstance<TransactionalAdapterTypeOrm>().tx.query(INSERT, [name]),
}[ORM!]!;

@Controller()
class Orders {
  @Post('whole')
  @Idempotent({ transactional: true })
  async whole(@Body('name') name: string, @CurrentExecution() execution) {
    await insert(execution.tx, `${name} a`);
    await sleep(5);
    await insert(execution.tx, `${name} b`);
  }

  @Post('steps')
  @Idempotent({ resumable: true })
  async steps(@Body('name') name: string, @CurrentExecution() execution) {
    await execution.transaction('a', (tx) => insert(tx, `${name} a`).then(() => true));
    await sleep(5);
    execution.onCommit((tx) => insert(tx, `${name} b`));
  }
}

const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
const typeorm = [
  TypeOrmModule.forRoot(connectionOptions(DATABASE_URL!)),
  ClsModule.forRoot({ global: true, plugins: [new ClsPluginTransactional({ adapter })] }),
];
const { library } = await import(EXAMPLE!);

@Module({
  imports: [...(ORM === 'TypeORM' || ORM === 'nestjs-cls' ? typeorm : []), library],
  controllers: [Orders],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
