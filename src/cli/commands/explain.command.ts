import type { Command } from 'commander';
import type { KeyView } from '../../service/admin/audit/key-view.js';
import type { Explanation } from '../../service/admin/explain/explanation.js';
import { STATE_MEANINGS } from '../../service/admin/explain/states.js';
import type { LedgerEntryDto } from '../../service/billing/billing.dto.js';
import { ACCOUNT, subcommand } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';

export function registerExplain(program: Command): void {
  subcommand(program, 'explain', "Show a call's state, attempts, stored response and ledger entries")
    .argument(...ACCOUNT)
    .argument('<call>', 'its idempotency key, or the "id" of its response')
    .action(async (name: string, call: string, options: OutputOptions) => {
      const explanation = await operate(async ({ accounts, explainer }) => {
        const account = await accounts.find(name);
        const [match] = (await explainer.search(call, account)).matches;
        if (match) return match;
        throw new Error(
          `Account ${account.id} has no record of that key or id, and was never charged for it. Keys are compared byte for byte.`,
        );
      });
      print(options, explanation, describe);
    });
}

function describe({ account, key, state, record, uses, net_charged, currency, entries }: Explanation) {
  return [
    `Key           ${key ?? '(not kept)'} of account ${account}`,
    `State         ${state}: ${STATE_MEANINGS[state]}`,
    ...(record ? describeRecord(record) : []),
    uses.length > 1 && `Uses          ${uses.length}: it expired, and was sent again`,
    `Net charged   ${net_charged} ${currency}`,
    ...describeEntries(entries),
  ];
}

function describeRecord(record: KeyView): (string | false)[] {
  const { response, saved_steps: steps } = record;
  return [
    `Verification  ${record.verification_id}`,
    `Attempts      ${record.attempts}`,
    `First used    ${record.created_at}`,
    record.ended_at !== null && `Ended         ${record.ended_at}`,
    `Expires       ${record.expires_at}`,
    steps.length > 0 && `Saved steps   ${steps.join(', ')}`,
    record.unreadable && 'Response      cannot be read: it is damaged, or its key is not in ENCRYPTION_KEYS',
    ...(response
      ? [
          `Response      ${response.status}`,
          ...JSON.stringify(response.body, null, 2)
            .split('\n')
            .map((line) => `  ${line}`),
        ]
      : []),
  ];
}

function describeEntries(entries: LedgerEntryDto[]): string[] {
  return table(
    ['Entry', 'Time', 'Kind', 'Product', 'Cached', 'Amount', 'Verification'],
    entries.map((entry) => [
      entry.number,
      entry.created_at,
      entry.kind,
      entry.product,
      entry.cached,
      entry.amount,
      entry.verification_id,
    ]),
  );
}
