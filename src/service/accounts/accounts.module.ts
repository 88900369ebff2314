import { Module } from '@nestjs/common';
import { AccountsService } from './accounts.service.js';
import { ApiKeysService } from './api-keys.service.js';
import { Authenticator } from './authenticator.js';

@Module({
  providers: [AccountsService, ApiKeysService, Authenticator],
  exports: [AccountsService, ApiKeysService, Authenticator],
})
export class AccountsModule {}
