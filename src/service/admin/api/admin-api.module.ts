import { Module } from '@nestjs/common';
import { AccountsController } from './accounts.controller.js';
import { AdminSecret } from './admin-secret.js';
import { ErasuresController } from './erasures.controller.js';
import { KeysController } from './keys.controller.js';
import { ReportsController } from './reports.controller.js';
import { SearchController } from './search.controller.js';

@Module({
  controllers: [AccountsController, KeysController, SearchController, ErasuresController, ReportsController],
  providers: [AdminSecret],
})
export class AdminApiModule {}
