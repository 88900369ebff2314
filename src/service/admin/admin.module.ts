import { Module } from '@nestjs/common';
import { AccountActions } from './actions/account-actions.js';
import { FundsActions } from './actions/funds-actions.js';
import { KeyActions } from './actions/key-actions.js';
import { Auditor } from './audit/auditor.js';
import { Explainer } from './explain/explainer.js';
import { OperatorLog } from './log/operator-log.js';

const USE_CASES = [AccountActions, Auditor, Explainer, FundsActions, KeyActions, OperatorLog];

/** What an operator can do. The commands and the admin API are two ways in. */
@Module({ providers: USE_CASES, exports: USE_CASES })
export class AdminModule {}
