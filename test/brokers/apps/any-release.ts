// A microservice on the library that LIBRARY names. It prints what becomes of each call.
import 'reflect-metadata';
import { Metadata, status } from '@grpc/grpc-js';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, GrpcMethod, MessagePattern, RpcException, Transport } from '@nestjs/microservices';
import { TypeOrmModule } from '@nestjs/typeorm';
import { connectionOptions } from '../../../src/shared/mysql/url.js';

const { LIBRARY, DATABASE_URL, TRANSPORTS } = process.env;
const { IdempotencyModule, IdempotencyService, Idempotent } = await import(LIBRARY!);

@Controller()
class Shop {
  @MessagePattern({ role: 'shop', cmd: 'pay', v: 1 }, Transport.TCP) @Idempotent() ask() {
    return process.pid;
  }
  @GrpcMethod() @Idempotent() pay() {
    const metadata = new Metadata();
    metadata.set('pid', String(process.pid));
    throw new RpcException({ code: status.NOT_FOUND, message: 'no such card', metadata });
  }
  @EventPattern('paid', Transport.KAFKA) @Idempotent() paid() {}
}

@Module({
  imports: [
    TypeOrmModule.forRoot(connectionOptions(DATABASE_URL!)),
    IdempotencyModule.forRoot({ scope: () => 'shop' }),
  ],
  controllers: [Shop],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error'] });
for (const name of ['executed', 'replayed']) app.get(IdempotencyService).on(name, () => console.log(name));
for (const transport of JSON.parse(TRANSPORTS!)) app.connectMicroservice(transport);
await app.startAllMicroservices();
console.log('Listening');
