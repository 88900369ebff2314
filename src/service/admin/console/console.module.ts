import { Module } from '@nestjs/common';
import { VerificationModule } from '../../verification/verification.module.js';
import { AccountList } from './account-list.js';
import { Activity } from './activity.js';
import { ConsoleController } from './console.controller.js';
import { ReplayCounter } from './replay-counter.js';

/** Replays are counted while the console is off too, so its figures cover every instance from the start. */
@Module({
  imports: [VerificationModule],
  controllers: [ConsoleController],
  providers: [ReplayCounter, AccountList, Activity],
})
export class ConsoleModule {}
