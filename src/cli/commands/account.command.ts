import type { Command } from 'commander';
import { parseName } from '../../service/accounts/account-name.js';
import type { Account } from '../../service/accounts/account.entity.js';
import { DEFAULT_RATE_LIMIT, MAX_RATE_LIMIT } from '../../service/accounts/rate-limit.js';
import { CURRENCY, formatMoney, parseMoney, type Micros } from '../../service/billing/money.js';
import { ACCOUNT, parsedBy, subcommand, wholeNumber } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';
import { registerRefund, registerTopUp } from './credit.command.js';

const parseRateLimit = wholeNumber(1, MAX_RATE_LIMIT);

export function registerAccount(program: Command): void {
  const account = program.command('account').description('Create, list, suspend, top up and refund accounts');

  subcommand(account, 'create', 'Create an account, and print its first API key')
    .argument('<name>', 'what to call it', parsedBy(parseName))
    .option('--credit <amount>', `the opening balance in ${CURRENCY}`, parsedBy(parseMoney))
    .option('--rate-limit <per-second>', 'the most paid calls per second', parseRateLimit, DEFAULT_RATE_LIMIT)
    .action(async (name: string, options: OutputOptions & { credit?: Micros; rateLimit: number }) => {
      const { credit = 0n, rateLimit } = options;
      const { id, apiKey } = await operate(({ billing }) => billing.openAccount(name, credit, rateLimit), {
        createSchema: true,
      });
      print(options, { id: String(id), api_key: apiKey }, () => [
        `Created account ${id}, ${name}, with ${formatMoney(credit)} ${CURRENCY}.`,
        `Its API key is shown only this once: ${apiKey}`,
      ]);
    });

  subcommand(account, 'list', 'List the accounts').action(async (options: OutputOptions) => {
    const views = (await operate(({ accounts }) => accounts.list())).map(viewOf);
    print(options, { accounts: views }, () =>
      views.length > 0 ? describe(views) : ['There are no accounts. See "onceover account create --help".'],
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
    .action((name: string, rateLimit: number, options: OutputOptions) =>
      update(name, { rateLimit }, options),
    );

  registerTopUp(account);
  registerRefund(account);
}

async function update(name: string, changes: Partial<Account>, options: OutputOptions): Promise<void> {
  const changed = await operate(async ({ accounts }) => {
    const account = await accounts.find(name);
    await accounts.update(account.id, changes);
    return Object.assign(account, changes);
  });
  print(options, viewOf(changed), (view) => describe([view]));
}

function viewOf({ id, name, suspended, balance, held, rateLimit, createdAt }: Account) {
  return {
    id: String(id),
    name,
    status: suspended ? 'suspended' : 'active',
    available: formatMoney(balance - held),
    held: formatMoney(held),
    rate_limit: rateLimit,
    created_at: createdAt.toISOString(),
  };
}

function describe(views: ReturnType<typeof viewOf>[]): string[] {
  const head = ['Id', 'Name', 'Status', `Available (${CURRENCY})`, 'Held', 'Calls/s', 'Created'];
  return table(
    head,
    views.map((view) => Object.values({ ...view, created_at: view.created_at.slice(0, 10) })),
  );
}
