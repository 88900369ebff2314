import { stat } from 'node:fs/promises';
import { pMapIterable } from 'p-map';
import type { OnceoverClient } from '../../client/index.js';
import { formatMoney } from '../../service/billing/money.js';
import { Caller } from './caller.js';
import { CsvWriter } from './csv-output.js';
import { isWorkbookName, outputCells, type OutputWriter, type WriteBytes } from './output.js';
import { Pacer } from './pacer.js';
import type { Plan } from './plan.js';
import { rowCountry } from './row-country.js';
import { unanswered, type RowResult } from './row-result.js';
import { RowVerifier } from './row-verifier.js';
import { readRows, type Row } from './rows.js';
import { shapeProblem } from './shapes.js';
import { Summary } from './summary.js';

/** How much may be held while the oldest row is still running. Past either limit, no new row starts. */
const WINDOW_ROWS = 8192;
const WINDOW_CHARS = 16 * 1024 * 1024;

/** Checks a plan's rows side by side and writes them in order, holding only a window of them at a time. */
export class Job {
  /** Rows with an identifier that are no longer pending. */
  finished = 0;
  private started = 0;
  private readonly caller: Caller;
  private readonly verifier: RowVerifier;
  private readonly summary: Summary;

  constructor(
    client: OnceoverClient,
    private readonly plan: Plan,
  ) {
    this.caller = new Caller(client, new Pacer(plan.balance.rate_limit), plan.spending);
    this.verifier = new RowVerifier(this.caller, plan);
    this.summary = new Summary(plan.options.products, plan.balance.currency);
  }

  /** Starts no further call. The rows that are left are written as pending. */
  interrupt(): void {
    this.caller.stop('The job was interrupted.', { drain: true });
  }

  async run(): Promise<Summary> {
    const { destination, options, products, balance, spending } = this.plan;
    const { summary } = this;
    try {
      await this.assertInputUnchanged();
      await destination.begin({
        products,
        retentionDays: balance.retention_days,
        serviceTimeMs: spending.serviceTimeMs,
        keySecret: options.keySecret,
      });
      await this.writeRows(await this.openWriter());
      await this.assertInputUnchanged();
      const { done, inconclusive, failed, pending } = summary.rows;
      summary.complete = pending + failed === 0;
      if (pending > 0) summary.stopped = this.caller.stopped ?? null;
      const progress = {
        complete: summary.complete,
        stoppedEarly: pending > 0,
        answered: done + inconclusive + failed,
        retries: this.verifier.retries,
      };
      if (await destination.publish(progress)) summary.output = options.out;
      const { spent, unconfirmed } = await spending.total();
      summary.spent = formatMoney(spent);
      summary.unconfirmed = formatMoney(unconfirmed);
      return summary;
    } finally {
      this.caller.stop('The job ended.');
      await destination.close();
    }
  }

  private async openWriter(): Promise<OutputWriter> {
    const { table, options, destination } = this.plan;
    const write: WriteBytes = (data) => destination.write(data);
    if (!isWorkbookName(options.out)) return new CsvWriter(write, options.out, table.text?.delimiter);
    const { XlsxWriter } = await import('./workbook-output.js');
    return new XlsxWriter(write, table.sheet);
  }

  private async writeRows(writer: OutputWriter): Promise<void> {
    const { table, column, kind, options, width, longestRow } = this.plan;
    const { concurrency } = options;
    const backpressure = Math.max(concurrency, Math.min(WINDOW_ROWS, Math.floor(WINDOW_CHARS / longestRow)));
    const check = async (row: Row) => [row, await this.verify(row)] as const;
    const checked = pMapIterable(readRows(table, column, kind), check, { concurrency, backpressure });
    let rowNumber = 0;
    for await (const [row, result] of checked) {
      rowNumber++;
      if (result) this.summary.add(result, rowNumber);
      // An identifier is written as text, even if the input had it as a number.
      const typed = row.typed?.filter((cell) => row.kind !== 'data' || cell.column !== column);
      writer.add(outputCells(row, result, options.products, width), typed);
    }
    await writer.end();
  }

  private async verify(row: Row): Promise<RowResult | undefined> {
    if (row.kind === 'bad') return unanswered('rejected', row.problem);
    if (row.kind !== 'data') return undefined;
    // The cost that the user agreed to is a ceiling, even if the file grows meanwhile.
    if (++this.started > this.plan.rows) throw this.inputChanged();
    const { country, problem } = rowCountry(this.plan.countries, this.plan.kind, row);
    const refusal = problem ?? shapeProblem(this.plan.kind, row.identifier, country);
    const result = refusal
      ? unanswered('rejected', refusal)
      : await this.verifier.verify(row.identifier, country);
    if (result.status !== 'pending') this.finished++;
    return result;
  }

  private async assertInputUnchanged(): Promise<void> {
    if ((await stat(this.plan.table.path)).mtimeMs !== this.plan.modifiedMs) throw this.inputChanged();
  }

  private inputChanged(): Error {
    return new Error(
      `${this.plan.table.path} changed while the job ran. Run it again: no row is paid for twice.`,
    );
  }
}
