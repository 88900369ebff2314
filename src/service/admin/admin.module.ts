import { Module } from '@nestjs/common';
import { AccountActions } from './actions/account-actions.js';
import { Eraser } from './actions/eraser.js';
import { FundsActions } from './actions/funds-actions.js';
import { KeyActions } from './actions/key-actions.js';
import { Auditor } from './audit/auditor.js';
import { Explainer } from './explain/explainer.js';
import { OperatorLog } from './log/operator-log.js';
import { Reapplier } from './log/reapplier.js';
import { Reports } from './reports/reports.js';

/** What an operator can do, under the names that the commands use. The admin API is the other way in. */
export const USE_CASES = {
  accountActions: AccountActions,
  auditor: Auditor,
  eraser: Eraser,
  explainer: Explainer,
  funds: FundsActions,
  keyActions: KeyActions,
  log: OperatorLog,
  reapplier: Reapplier,
  reports: Reports,
};

@Module({ providers: Object.values(USE_CASES), exports: Object.values(USE_CASES) })
export class AdminModule {}
