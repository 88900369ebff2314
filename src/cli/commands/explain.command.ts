import type { Command } from 'commander';
import type { KeyView } from '../../service/admin/explain/explanation.js';
import type { ExplanationDto } from '../../service/admin/dto/search.dto.js';
import { STATE_MEANINGS } from '../../service/admin/explain/states.js';
import type { LedgerEntryDto } from '../../service/billing/billing.dto.js';
import { COUNTRY, KIND, subcommand } from '../arguments.js';
import { operate } from '../operate.js';
import { counted, describeUnreadable, print, table, type OutputOptions } from '../output.js';

interface Options extends OutputOptions {
  identifier?: string;
  country?: string;
  kind?: string;
}

export function registerExplain(program: Command): void {
  subcommand(program, 'explain', "Show a call's state, attempts, stored response and ledger entries")
    .usage('[options] [account] <call> | [account] --identifier <identifier>')
    .argument('[account]', 'its id or name. Default: every account')
    .argument('[call]', 'its idempotency key, or the "id" of its response')
    .option('--identifier <identifier>', "in place of a call: find this identifier's stored calls")
    .option(...COUNTRY)
    .option(...KIND)
    .action((first: string | undefined, second: string | undefined, options: Options) => {
      const { identifier } = options;
      if (identifier !== undefined && second === undefined) return findCalls(first, identifier, options);
      if (identifier !== undefined || first === undefined)
        throw new Error('Give either a call or --identifier.');
      return second === undefined
        ? explainCall(undefined, first, options)
        : explainCall(first, second, options);
    });
}

async function explainCall(name: string | undefined, call: string, options: Options): Promise<void> {
  const { matches, account: only } = await operate(({ explainer }) => explainer.search(call, name));
  const holders = [...new Set(matches.map(({ account }) => account))];
  if (holders.length > 1)
    throw new Error(`More than one account has that key. Name one first: ${holders.join(', ')}`);
  if (matches[0]) return print(options, matches[0], describe);
  throw new Error(
    `${only ? `Account ${only.id} has no` : 'No account has a'} record of that key or id. Keys are compared byte for byte. ` +
      "Once an erased call has expired, only its id finds it. For a person's calls, see --identifier.",
  );
}

async function findCalls(account: string | undefined, identifier: string, options: Options): Promise<void> {
  const forms = (await import('../../service/verification/identifier-forms.js')).formsOf(identifier, options);
  const { matches, unreadable } = await operate(({ explainer }) =>
    explainer.searchIdentifier(forms, { account }),
  );
  print(options, { searched_for: forms, matches, unreadable }, () => [
    ...matches.flatMap((match) => [...describe(match), '']),
    `Found ${counted(matches.length, 'stored call')} about ${forms.map((form) => JSON.stringify(form)).join(' or ')}.`,
    describeUnreadable(unreadable),
  ]);
  if (unreadable > 0) process.exitCode = 1;
}

function describe({ account, key, state, record, uses, net_charged, currency, entries }: ExplanationDto) {
  return [
    `Key           ${key ?? '(not kept)'} of account ${account}`,
    `State         ${state}: ${STATE_MEANINGS[state]}`,
    ...(record ? describeRecord(record) : []),
    uses.length > 1 && `Uses          ${uses.length}: it expired, and was sent again`,
    ...uses.flatMap(({ verification_id: id, vendors }) =>
      Object.entries(vendors).map(
        ([product, vendor]) => `Vendor        ${vendor} for ${product}${uses.length > 1 ? ` in ${id}` : ''}`,
      ),
    ),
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
