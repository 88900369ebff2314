import { TypeOrmModule } from '@nestjs/typeorm';
import mysql2 from 'mysql2';
import { IdempotencyModule } from 'onceover';

export const storage = () => [
  TypeOrmModule.forRoot({
    type: 'mysql',
    // In a bundle, TypeORM 0.3 cannot find its driver by name.
    driver: mysql2,
    username: 'root',
    socketPath: process.env.MYSQL_SOCKET,
    database: process.env.MYSQL_DATABASE,
  }),
  IdempotencyModule.forRoot({ scope: () => 'shop' }),
];
