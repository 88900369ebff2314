// What the examples in the docs take to be the reader's own code.

declare class AppModule {}
declare class OrdersController {}
declare class UsersController {}
declare class User {
  email: string;
}
declare class Mail {}
declare class RefundDto {
  orderId: number;
  amount: string;
}
declare class OrderDto {
  item: string;
}
declare class Order {
  id: number;
  item: string;
  payment: string;
}
declare class Receipt {
  id: string;
}
declare class Shipment {
  orderId: number;
}

declare const app: import('@nestjs/common').INestApplication;
declare const idempotency: import('onceover').IdempotencyService;
declare const cache: import('onceover').ResultCache;
declare const execution: import('onceover').Execution;
declare function chargeCard(): Promise<Receipt>;
declare function chargeWallet(): Promise<Receipt>;
declare function closeInvoices(day: string): Promise<void>;
declare const url: string;
declare const scope: () => string;
declare const orders: import('drizzle-orm/mysql-core').MySqlTable;
