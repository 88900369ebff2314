import { InvalidArgumentError, type Command } from 'commander';
import { CURRENCY, formatMoney, parseMoney, sumMoney, type Micros } from '../../service/billing/money.js';
import { ACCOUNT, parsedBy, subcommand } from '../arguments.js';
import { operate } from '../operate.js';
import type { Operations } from '../operations.js';
import { print, table, type OutputOptions } from '../output.js';

const MAX_REFERENCE_BYTES = 191;

export function registerTopUp(account: Command): void {
  subcommand(account, 'top-up', 'Add funds, once for each reference')
    .argument(...ACCOUNT)
    .argument('<amount>', `in ${CURRENCY}, such as 25 or 0.5`, parsedBy(parseAmount))
    .requiredOption('--reference <text>', 'names the payment, such as its invoice number', parseReference)
    .action(async (name: string, amount: Micros, options: OutputOptions & { reference: string }) => {
      const { reference } = options;
      const result = await operate(async ({ accounts, billing }) => {
        const { id } = await accounts.find(name);
        const credited = await billing.topUp(id, amount, reference);
        const available = formatMoney((await billing.balance(id)).available);
        return { account: String(id), reference, amount: formatMoney(amount), credited, available };
      });
      print(options, result, () => [
        result.credited
          ? `Added ${result.amount} ${CURRENCY}.`
          : 'This reference was credited before, so nothing was added.',
        describeAvailable(result),
      ]);
    });
}

export function registerRefund(account: Command): void {
  subcommand(account, 'refund', "Give back a call's charges with new ledger entries, once each")
    .argument(...ACCOUNT)
    .argument('<call>', 'its idempotency key, or the "id" of its response')
    .option('--product <id>', 'refund this product only')
    .action(async (name: string, call: string, options: OutputOptions & { product?: string }) => {
      const result = await operate(async ({ accounts, billing, idempotency, ledger }) => {
        const { id } = await accounts.find(name);
        const verification = await findVerification({ ledger, idempotency }, id, call);
        const refunds = await billing.refund(id, verification, options.product);
        if (refunds.length === 0) throw new Error(`That call has no charge for ${options.product}.`);
        return {
          account: String(id),
          verification_id: verification,
          refunded: formatMoney(sumMoney(refunds.map(({ amount, made }) => (made ? amount : 0n)))),
          charges: refunds.map(({ product, amount, made }) => ({
            product,
            amount: formatMoney(amount),
            refunded_before: !made,
          })),
          available: formatMoney((await billing.balance(id)).available),
        };
      });
      print(options, result, ({ charges, refunded }) => [
        ...table(
          ['Product', 'Amount', 'Refunded'],
          charges.map((charge) => [charge.product, charge.amount, charge.refunded_before ? 'before' : 'now']),
        ),
        `Refunded ${refunded} ${CURRENCY}. ${describeAvailable(result)}`,
      ]);
    });
}

function describeAvailable({ account, available }: { account: string; available: string }): string {
  return `Account ${account} has ${available} ${CURRENCY} available.`;
}

function parseAmount(text: string): Micros {
  const amount = parseMoney(text);
  if (amount === 0n) throw new RangeError('A top-up must be above zero.');
  return amount;
}

function parseReference(text: string): string {
  const reference = text.trim().normalize('NFC');
  if (reference !== '' && Buffer.byteLength(reference) <= MAX_REFERENCE_BYTES) return reference;
  throw new InvalidArgumentError(`A reference must have 1 to ${MAX_REFERENCE_BYTES} bytes.`);
}

/** A key that expired and was used again names two calls, and so may a key that looks like an id. */
async function findVerification(
  { ledger, idempotency }: Pick<Operations, 'ledger' | 'idempotency'>,
  accountId: number,
  call: string,
): Promise<string> {
  const record = await idempotency.inspect({ scope: accountId, key: call });
  const entries = [
    ...(await ledger.ofExecutions([[accountId, call.trim().toLowerCase()]])),
    ...(await ledger.ofKey(accountId, Buffer.from(call))),
    // The entries of bulk's calls, and of erased ones, do not keep their key.
    ...(await ledger.ofExecutions(record ? [[accountId, record.executionId]] : [])),
  ];
  const keys = new Map(
    entries.map(({ reference, idempotencyKey }) => [reference, idempotencyKey?.toString() ?? null]),
  );
  if (keys.size === 0) throw new Error(`Account ${accountId} has no charge with that key or id.`);
  if (keys.size === 1) return entries[0]!.reference;
  const choices = [...keys].map(([id, key]) => `id ${id} with key ${JSON.stringify(key)}`);
  throw new Error(
    `That names more than one call. Give an id or a key that only one has: ${choices.join(', ')}`,
  );
}
