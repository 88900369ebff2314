import { formatMoney, parseMoney } from '../../service/billing/money.js';
import { counted, table, type Line } from '../output.js';
import { quote } from './header.js';
import type { Plan } from './plan.js';
import type { Summary } from './summary.js';

const count = (value: number) => value.toLocaleString('en-US');
const rows = (value: number) => counted(value, 'row');

export function describePlan(plan: Plan): Line[] {
  const { table: input, balance, options } = plan;
  const { record } = plan.destination;
  const money = (amount: string) => `${amount} ${balance.currency}`;
  const sheet = input.sheet === undefined ? '' : `, sheet ${quote(input.sheet)}`;
  const column = quote(input.header.names[plan.column]);
  const example = plan.rows > 0 ? `, starting with ${quote(plan.firstIdentifier)}` : '';
  return [
    `Input:    ${input.path}${sheet}, column ${column} (header in row ${input.header.index + 1})`,
    input.text?.encoding === 'windows-1252' &&
      '          Read as Windows-1252. If it is in another encoding, pass --encoding.',
    `To check: ${rows(plan.rows)}${example}`,
    plan.badRows > 0 && `Rejected: ${rows(plan.badRows)}, which the output marks and which cost nothing`,
    `Products: ${plan.products.map(({ id, price }) => `${id} at ${price}`).join(', ')}`,
    record.fields.freshSalt !== undefined && '          Asked afresh, without the cache.',
    `Cost:     at most ${money(formatMoney(plan.maxCost))}, with ${money(balance.available)} available`,
    record.resumed &&
      `          This ${record.fields.finishedAt ? 'repeats' : 'resumes'} the job of ${record.fields.startedAt.slice(0, 10)}, and replays its answers for free.`,
    !record.resumed && options.retryInconclusive && '          Recent answers are replayed for free.',
    plan.maxCost > parseMoney(balance.available) &&
      '          If funds run out, the job stops and can be resumed.',
    plan.wrongColumn && `Warning:  ${plan.wrongColumn}`,
  ];
}

export function describeSummary(summary: Summary): Line[] {
  const verdicts = Object.entries(summary.verdicts).map(([id, counts]) => [
    id,
    ...Object.values(counts).map(count),
  ]);
  const statuses = Object.entries(summary.rows).filter(([status, value]) => value > 0 || status === 'done');
  return [
    ...table(['Product', 'Valid', 'Invalid', 'Risky', 'Unknown', 'Failed'], verdicts, 'right'),
    `Rows:       ${statuses.map(([status, value]) => `${count(value)} ${status}`).join(', ')}`,
    `Cache hits: ${count(summary.cache_hits)}`,
    `Replays:    ${count(summary.replays)}${summary.replays > 0 ? ' (answered before, so free)' : ''}`,
    `Spent:      ${summary.spent} ${summary.currency} in this run`,
    summary.unconfirmed !== '0' &&
      `            Up to ${summary.unconfirmed} more may have been charged for calls whose answers never came.`,
    `Output:     ${summary.output ?? 'not written, since this run has no more answers than were there before'}`,
    summary.first_rejection !== null && `The first rejection is ${summary.first_rejection}`,
    summary.rows.inconclusive > 0 && 'To ask the inconclusive rows again, add --retry-inconclusive.',
  ];
}

export function describeStop({ stopped, rows: { pending, failed } }: Summary): Line[] {
  return [
    pending > 0 && (stopped ?? 'Some calls got no answer.'),
    failed > 0 && `A vendor failed to check ${rows(failed)}.`,
    `${rows(pending + failed)} to go. Run the same command again to finish: no row is paid for twice.`,
  ];
}
