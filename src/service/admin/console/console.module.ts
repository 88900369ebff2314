import { Module } from '@nestjs/common';
import { VerificationModule } from '../../verification/verification.module.js';
import { Activity } from './activity.js';
import { ConsoleController } from './console.controller.js';
import { ReplayCounter } from './replay-counter.js';

/** Replays are counted while the console is off too, so its figures cover every instance from the start. */
@Module({
  imports: [VerificationModule],
  controllers: [ConsoleController],
  providers: [ReplayCounter, Activity],
})
export class ConsoleModule {}
