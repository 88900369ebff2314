import { jest } from '@jest/globals';
import { Global } from '@nestjs/common';
import mysql from 'mysql-legacy';
import { DataSource } from 'typeorm';
import { IdempotencyModule, IdempotencyService } from '../../src/index.js';
import { connectionOptions } from '../../src/shared/mysql/url.js';
import { listen, moduleOf, useDatabase } from '../support/library-app.js';

const site = useDatabase();

it.each([true, false])('the driver mysql stops the boot, with migrate: %s', async (migrate) => {
  const useValue = new DataSource({
    type: 'mysql',
    driver: mysql,
    connectorPackage: 'mysql',
    socketPath: '/unused.sock',
    database: 'shop',
  });
  const storage = moduleOf({ providers: [{ provide: DataSource, useValue }], exports: [DataSource] });
  Global()(storage);
  const imports = [storage, IdempotencyModule.forRoot({ scope: () => 'acme', migrate })];
  await expect(listen(moduleOf({ imports }))).rejects.toThrow("connectorPackage: 'mysql2'");
});

it('a url asks TypeORM for mysql2', () => {
  expect(connectionOptions('mysql://app@localhost/shop')).toMatchObject({ connectorPackage: 'mysql2' });
});

// The Nest 11 suite runs this on the oldest mysql2 of the peer range.
it('mysql2 knows every option that we give it', async () => {
  const warnings = jest.spyOn(console, 'error');
  const imports = [IdempotencyModule.forRoot({ scope: () => 'acme', url: site.database.url })];
  const app = site.closeLater((await listen(moduleOf({ imports }))).app);
  const write = (manager) => manager.query('DO 1');
  await app
    .get(IdempotencyService)
    .run({ scope: 'acme', key: 'k' }, (execution) => execution.onCommit(write));
  expect(warnings.mock.calls).toEqual([]);
});
