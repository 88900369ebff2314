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

const USE_CASES = [
  AccountActions,
  Auditor,
  Eraser,
  Explainer,
  FundsActions,
  KeyActions,
  OperatorLog,
  Reapplier,
  Reports,
];

/** What an operator can do. The commands and the admin API are two ways in. */
@Module({ providers: USE_CASES, exports: USE_CASES })
export class AdminModule {}
