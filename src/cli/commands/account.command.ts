import type { Command } from 'commander';
import { parseName } from '../../service/accounts/account-name.js';
import { DEFAULT_RATE_LIMIT, MAX_RATE_LIMIT } from '../../service/accounts/rate-limit.js';
import type { AccountChangesDto, AccountDto } from '../../service/admin/dto/account.dto.js';
import type { AdjustmentDto, CreditDto, FundsDto } from '../../service/admin/dto/funds.dto.js';
import { formatMoney, parseMoney, type Micros } from '../../service/billing/money.js';
import { ACCOUNT, parsedBy, subcommand, wholeNumber } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';

const parseRateLimit = wholeNumber(1, MAX_RATE_LIMIT);

export function registerAccount(program: Command): void {
  const account = program
    .command('account')
    .description('Create, list and suspend accounts, and change their funds');

  subcommand(account, 'create', 'Create an account, and print its first API key')
    .argument('<name>', 'a name that no other account has', parsedBy(parseName))
    .option('--credit <amount>', 'the opening balance', parsedBy(parseMoney))
    .option('--rate-limit <per-second>', 'the most paid calls per second', parseRateLimit, DEFAULT_RATE_LIMIT)
    .action((name: string, options: OutputOptions & { credit?: Micros; rateLimit: number }) =>
      operate(
        async ({ actor, accountActions, currency }) => {
          const { credit = 0n, rateLimit } = options;
          print(options, await accountActions.create(actor, { name, credit, rateLimit }), (created) => [
            `Created account ${created.id}, ${name}, with ${formatMoney(credit)} ${currency.code}.`,
            `Its API key is shown only this once: ${created.api_key}`,
          ]);
        },
        { createSchema: true },
      ),
    );

  subcommand(account, 'list', 'List the accounts').action(async (options: OutputOptions) => {
    const accounts = await operate(({ accountActions }) => accountActions.list());
    print(options, { accounts }, () =>
      accounts.length > 0
        ? describe(accounts)
        : ['There are no accounts. See "onceover account create --help".'],
    );
  });

  subcommand(account, 'suspend', "Refuse all of an account's calls, within 5 seconds")
    .argument(...ACCOUNT)
    .action((name: string, options: OutputOptions) => update(name, { suspended: true }, options));

  subcommand(account, 'resume', 'Serve a suspended account again')
    .argument(...ACCOUNT)
    .action((name: string, options: OutputOptions) => update(name, { suspended: false }, options));

  subcommand(account, 'limit', "Change an account's rate limit")
    .argument(...ACCOUNT)
    .argument('<per-second>', 'the most paid calls per second', parseRateLimit)
    .action((name: string, limit: number, options: OutputOptions) =>
      update(name, { rate_limit: limit }, options),
    );

  subcommand(account, 'top-up', 'Add funds, once for each reference')
    .argument(...ACCOUNT)
    .argument('<amount>', 'such as 25 or 0.5')
    .requiredOption('--reference <text>', 'names the payment, such as its invoice number')
    .action(async (name: string, amount: string, options: OutputOptions & { reference: string }) => {
      const result = await operate(({ actor, funds }) => funds.topUp(actor, name, { ...options, amount }));
      print(options, result, describeCredit);
    });

  subcommand(account, 'adjust', 'Correct a balance with a new ledger entry')
    .argument(...ACCOUNT)
    .argument('<amount>', 'such as 25, or -9900 to take funds back')
    .requiredOption('--reason <text>', "shown in the account's ledger")
    .option('--reference <text>', 'adjust only once for this reference')
    .action(async (name: string, amount: string, options: OutputOptions & Omit<AdjustmentDto, 'amount'>) => {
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

async function update(name: string, changes: AccountChangesDto, options: OutputOptions): Promise<void> {
  const changed = await operate(({ actor, accountActions }) => accountActions.update(actor, name, changes));
  print(options, changed, () => describe([changed]));
}

function describe(accounts: AccountDto[]): string[] {
  return table(
    ['Id', 'Name', 'Status', `Available (${accounts[0]!.currency})`, 'Held', 'Calls/s', 'Created'],
    accounts.map(({ id, name, status, available, held, rate_limit, created_at }) => [
      id,
      name,
      status,
      available,
      held,
      rate_limit,
      created_at.slice(0, 10),
    ]),
  );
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
