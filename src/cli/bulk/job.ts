import { pMapIterable } from 'p-map';
import { formatMoney } from '../../service/billing/money.js';
import type { Caller } from './caller.js';
import { CsvWriter } from './csv-output.js';
import { isWorkbookName, outputCells, type OutputWriter, type WriteBytes } from './output.js';
import type { Plan } from './plan.js';
import { rowCountry } from './row-country.js';
import { unanswered, type RowResult } from './row-result.js';
import { RowVerifier } from './row-verifier.js';
import { readRows, type Row } from './rows.js';
import { shapeProblem } from './shapes.js';
import { Summary } from './summary.js';

/**
 * The most rows and characters that may wait in memory for an earlier row to finish. Past either limit, no new row
 * starts.
 */
const WINDOW_ROWS = 8192;
const WINDOW_CHARS = 16 * 1024 * 1024;

/** Checks a plan's rows and publishes the output. `onFinished` is called for each identifier that is not left pending. */
export async function runJob(plan: Plan, caller: Caller, onFinished: () => void): Promise<Summary> {
  const { destination, options, column, products, balance, spending } = plan;
  const verifier = new RowVerifier(caller, plan);
  const summary = new Summary(options.products, balance.currency);
  try {
    plan.table.assertUnchanged();
    await destination.begin({
      products,
      retentionDays: balance.retention_days,
      serviceTimeMs: spending.serviceTimeMs,
    });
    const writer = await openWriter(plan);
    let rowNumber = 0;
    for await (const [row, result] of checkRows(plan, verifier, onFinished)) {
      rowNumber++;
      if (result) summary.add(result, rowNumber);
      // An identifier is written as text, even if the input had it as a number.
      const typed = row.typed?.filter((cell) => row.kind !== 'data' || cell.column !== column);
      writer.add(outputCells(row, result, options.products, plan.width), typed);
    }
    await writer.end();
    plan.table.assertUnchanged();

    const { done, inconclusive, failed, pending } = summary.rows;
    summary.complete = pending + failed === 0;
    if (pending > 0) summary.stopped = caller.stopped ?? null;
    const answered = done + inconclusive + failed;
    const progress = { complete: summary.complete, stoppedEarly: pending > 0, answered };
    if (await destination.publish({ ...progress, retries: verifier.retries })) summary.output = options.out;
    const { spent, unconfirmed } = await spending.total();
    return Object.assign(summary, { spent: formatMoney(spent), unconfirmed: formatMoney(unconfirmed) });
  } finally {
    caller.stop('The job ended.');
    await destination.close();
  }
}

async function openWriter({ table, options, destination }: Plan): Promise<OutputWriter> {
  const write: WriteBytes = (data) => destination.write(data);
  if (!isWorkbookName(options.out)) return new CsvWriter(write, options.out, table.text?.delimiter);
  const { XlsxWriter } = await import('./workbook-output.js');
  return new XlsxWriter(write, table.sheet);
}

/** Checks the rows side by side and gives them in order, holding only a window of them at a time. */
function checkRows(plan: Plan, verifier: RowVerifier, onFinished: () => void) {
  const { table, column, kind } = plan;
  const check = async (row: Row): Promise<[Row, RowResult?]> => {
    if (row.kind === 'bad') return [row, unanswered('rejected', row.problem)];
    if (row.kind !== 'data') return [row];
    const { country, problem } = rowCountry(plan.countries, kind, row);
    const refusal = problem ?? shapeProblem(kind, row.identifier, country);
    const result = refusal ? unanswered('rejected', refusal) : await verifier.verify(row.identifier, country);
    if (result.status !== 'pending') onFinished();
    return [row, result];
  };

  const { concurrency } = plan.options;
  const windowRows = Math.min(WINDOW_ROWS, Math.floor(WINDOW_CHARS / plan.longestRow));
  const backpressure = Math.max(concurrency, windowRows);
  return pMapIterable(readRows(table, column, kind), check, { concurrency, backpressure });
}
