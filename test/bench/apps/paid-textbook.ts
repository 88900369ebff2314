// A paid call as it is usually built: a transaction to claim and hold, and another to charge and store.
// It runs on the service's own tables, with no authentication or validation, and reads the result cache.
import 'reflect-metadata';
import { createHash, randomUUID } from 'node:crypto';
import { Body, Controller, Headers, HttpCode, HttpException, Module, Post } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { createApp, listen, typeOrm } from './listen.js';
import { newRecord, TextbookKey } from './textbook.js';

const PRICE = 1000;

@Controller('v1')
class PaidController {
  constructor(private readonly dataSource: DataSource) {}

  @Post('verifications')
  @HttpCode(200)
  async verify(
    @Headers('x-account') account: string,
    @Headers('idempotency-key') key: string,
    @Body() body: { identifier: string; products: string[] },
  ) {
    const id = randomUUID();
    const [product] = body.products;
    await this.dataSource.transaction(async (manager) => {
      await manager.insert(TextbookKey, newRecord(account, key, body));
      await manager.query(
        'INSERT INTO holds (account_id, execution_id, amount, expires_at) VALUES (?, ?, ?, NOW() + INTERVAL 1 MINUTE)',
        [account, id, PRICE],
      );
      const hold = 'UPDATE accounts SET held = held + ? WHERE id = ? AND balance - held >= ?';
      const { affectedRows } = await manager.query(hold, [PRICE, account, PRICE]);
      if (affectedRows !== 1) throw new HttpException('No funds', 402);
    });

    const [hit] = await this.dataSource.query(
      'SELECT value FROM onceover_results WHERE identifier_hash = ? AND product = ?',
      [createHash('sha256').update(body.identifier).digest(), product],
    );
    const result = { product, cached: true, charged: '0.001', ...JSON.parse(hit.value.toString('utf8', 1)) };
    const response = {
      id,
      identifier: body.identifier,
      charged: '0.001',
      currency: 'USD',
      results: [result],
    };

    await this.dataSource.transaction(async (manager) => {
      await manager.update(TextbookKey, { scope: account, key }, { response: JSON.stringify(response) });
      await manager.query('DELETE FROM holds WHERE account_id = ? AND execution_id = ?', [account, id]);
      await manager.query('INSERT INTO textbook_ledger (account, amount, reference) VALUES (?, ?, ?)', [
        account,
        -PRICE,
        id,
      ]);
      await manager.query('UPDATE accounts SET held = held - ?, balance = balance - ? WHERE id = ?', [
        PRICE,
        PRICE,
        account,
      ]);
    });
    return response;
  }
}

@Module({ imports: [typeOrm([TextbookKey])], controllers: [PaidController] })
class AppModule {}

const app = await createApp(AppModule);
await app.get(DataSource).query(`
  CREATE TABLE textbook_ledger (
    id BIGINT AUTO_INCREMENT PRIMARY KEY, account INT, amount BIGINT, reference CHAR(36), KEY (account))`);
await listen(app);
