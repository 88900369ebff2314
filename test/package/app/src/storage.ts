import { TypeOrmModule } from '@nestjs/typeorm';
import { IdempotencyModule } from 'onceover';

export const storage = () => [
  TypeOrmModule.forRoot({
    type: 'mysql',
    username: 'root',
    socketPath: process.env.MYSQL_SOCKET,
    database: process.env.MYSQL_DATABASE,
  }),
  IdempotencyModule.forRoot({ scope: () => 'shop' }),
];
