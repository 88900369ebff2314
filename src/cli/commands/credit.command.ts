import type { Command } from 'commander';
import type { Adjustment } from '../../service/admin/actions/funds-actions.js';
import {
  parseAdjustment,
  parseReason,
  parseReference,
  parseTopUp,
} from '../../service/admin/actions/inputs.js';
import type { CreditDto, FundsDto } from '../../service/admin/dto/funds.dto.js';
import type { Micros } from '../../service/billing/money.js';
import { ACCOUNT, parsedBy, subcommand } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';

export function registerFunds(account: Command): void {
  subcommand(account, 'top-up', 'Add funds, once for each reference')
    .argument(...ACCOUNT)
    .argument('<amount>', 'such as 25 or 0.5', parsedBy(parseTopUp))
    .requiredOption(
      '--reference <text>',
      'names the payment, such as its invoice number',
      parsedBy(parseReference),
    )
    .action(async (name: string, amount: Micros, options: OutputOptions & { reference: string }) => {
      const result = await operate(({ actor, funds }) => funds.topUp(actor, name, amount, options.reference));
      print(options, result, describeCredit);
    });

  subcommand(account, 'adjust', 'Correct a balance with a new ledger entry')
    .argument(...ACCOUNT)
    .argument('<amount>', 'such as 25, or -9900 to take funds back', parsedBy(parseAdjustment))
    .requiredOption('--reason <text>', "shown in the account's ledger", parsedBy(parseReason))
    .option('--reference <text>', 'adjust only once for this reference', parsedBy(parseReference))
    .action(async (name: string, amount: Micros, options: OutputOptions & Omit<Adjustment, 'amount'>) => {
      const result = await operate(({ actor, funds }) => funds.adjust(actor, name, { ...options, amount }));
      print(options, result, describeCredit);
    });

  subcommand(account, 'refund', "Give back a call's charges with new ledger entries, once each")
    .argument(...ACCOUNT)
    .argument('<call>', 'its idempotency key, or the "id" of its response')
    .option('--product <id>', 'refund this product only')
    .action(async (name: string, call: string, options: OutputOptions & { product?: string }) => {
      const result = await operate(({ actor, funds }) => funds.refund(actor, name, { ...options, call }));
      print(options, result, ({ charges, refunded, currency }) => [
        ...table(
          ['Product', 'Amount', 'Refunded'],
          charges.map((charge) => [charge.product, charge.amount, charge.refunded_before ? 'before' : 'now']),
        ),
        `Refunded ${refunded} ${currency}. ${describeAvailable(result)}`,
      ]);
    });
}

function describeCredit(credit: CreditDto): string[] {
  const { amount, currency, credited } = credit;
  const change = amount.startsWith('-') ? `Took back ${amount.slice(1)}` : `Added ${amount}`;
  return [
    credited ? `${change} ${currency}.` : 'This reference was used before, so nothing changed.',
    describeAvailable(credit),
  ];
}

function describeAvailable({ account, available, currency }: FundsDto): string {
  return `Account ${account} has ${available} ${currency} available.`;
}
