import { Module } from '@nestjs/common';
import { AccountsService } from './accounts.service.js';
import { Authenticator } from './authenticator.js';

@Module({
  providers: [AccountsService, Authenticator],
  exports: [AccountsService, Authenticator],
})
export class AccountsModule {}
