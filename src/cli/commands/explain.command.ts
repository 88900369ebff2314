import type { Command } from 'commander';
import { viewOfKey, type KeyView } from '../../service/admin/audit/key-view.js';
import type { LedgerEntryDto } from '../../service/billing/billing.dto.js';
import { CURRENCY, formatMoney, sumMoney } from '../../service/billing/money.js';
import type { KeyDetails, KeyState } from '../../index.js';
import { ACCOUNT, subcommand } from '../arguments.js';
import { operate } from '../operate.js';
import { print, table, type OutputOptions } from '../output.js';

const MEANINGS: Record<KeyState | 'erased' | 'expired', string> = {
  running: 'an attempt is under way, and nothing is charged until it ends',
  resumable: 'the last attempt was cut off, nothing is charged, and a retry will finish it',
  recovered: 'the last attempt was cut off, and its work has been done without the caller',
  abandoned:
    'the last attempt was cut off and no retry has come; nothing is charged, and a retry will finish it',
  unknown: 'the attempt was cut off and cannot resume',
  completed: 'a retry gets the stored response, and costs nothing',
  erased: 'the response has been erased, and the key stays spent',
  expired: 'the response is gone, and the key would count as new',
};

export function registerExplain(program: Command): void {
  subcommand(
    program,
    'explain',
    "Show an idempotency key's state, attempts, stored response and ledger entries",
  )
    .argument(...ACCOUNT)
    .argument('<idempotency-key>', 'as the caller sent it, without quotes')
    .action(async (name: string, key: string, options: OutputOptions) => {
      const explanation = await operate(async ({ accounts, idempotency, ledger }) => {
        const { viewOfEntry } = await import('../../service/billing/ledger-reader.js');
        const { id } = await accounts.find(name);
        const details = await idempotency.inspect({ scope: id, key });
        const entries = await ledger.ofKey(id, Buffer.from(key));
        if (!details && entries.length === 0) {
          throw new Error(
            `Account ${id} has no record of that key, and was never charged for it. Keys are compared byte for byte.`,
          );
        }
        return {
          account: String(id),
          key,
          state: stateOf(details),
          record: details ? viewOfKey(details) : null,
          net_charged: formatMoney(-sumMoney(entries.map(({ amount }) => amount))),
          entries: entries.map(viewOfEntry),
        };
      });
      print(options, explanation, ({ account, state, record, net_charged, entries }) => [
        `Key           ${key} of account ${account}`,
        `State         ${state}: ${MEANINGS[state]}`,
        ...(record ? describeRecord(record) : []),
        `Net charged   ${net_charged} ${CURRENCY}`,
        ...describeEntries(entries),
      ]);
    });
}

function stateOf(details: KeyDetails | undefined): keyof typeof MEANINGS {
  return details?.response?.omitted === 'erased' ? 'erased' : (details?.state ?? 'expired');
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
