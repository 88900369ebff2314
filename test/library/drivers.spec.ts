import { Global } from '@nestjs/common';
import mysql from 'mysql-legacy';
import { DataSource } from 'typeorm';
import { IdempotencyModule } from '../../src/index.js';
import { connectionOptions } from '../../src/shared/mysql/url.js';
import { listen, moduleOf } from '../support/library-app.js';

it.each([true, false])('the driver mysql stops the boot, with migrate: %s', async (migrate) => {
  const useValue = new DataSource({
    type: 'mysql',
    driver: mysql,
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
