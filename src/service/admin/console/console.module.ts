import { Module, type DynamicModule } from '@nestjs/common';
import { AccountList } from './account-list.js';
import { Activity } from './activity.js';
import { ConsoleController } from './console.controller.js';
import { KeySearch } from './key-search.js';
import { PageController } from './page.controller.js';
import { ReplayCounter } from './replay-counter.js';

@Module({})
export class ConsoleModule {
  /** Replays are counted while the console is off too, so its figures cover every instance from the start. */
  static register({ on }: { on: boolean }): DynamicModule {
    return {
      module: ConsoleModule,
      controllers: on ? [ConsoleController, PageController] : [],
      providers: [ReplayCounter, AccountList, Activity, KeySearch],
    };
  }
}
