import { stat } from 'node:fs/promises';
import { formatMoney } from '../../service/billing/money.js';
import type { OnceoverClient } from '../../client/index.js';
import { BulkError } from './bulk-error.js';
import { Caller } from './caller.js';
import { Checker } from './row-verifier.js';
import { mapInOrder } from './map-in-order.js';
import { unanswered, type Outcome } from './row-result.js';
import { OutputFormat } from './output-format.js';
import { Pacer } from './pacer.js';
import type { Plan } from './plan.js';
import { readRows, type Row } from './rows.js';
import { Tally, type Summary } from './summary.js';

const BATCH_ROWS = 128;
const BATCH_CHARS = 256 * 1024;

/** Checks a plan's rows side by side and writes them in order, holding only a window of them at a time. */
export class Job {
  /** Rows with an identifier that have been through. */
  finished = 0;
  private started = 0;
  private readonly caller: Caller;
  private readonly checker: Checker;
  private readonly format: OutputFormat;
  private readonly tally: Tally;

  constructor(
    client: OnceoverClient,
    private readonly plan: Plan,
  ) {
    const { options, products } = plan;
    this.caller = new Caller(client, new Pacer(plan.balance.rate_limit));
    this.checker = new Checker(this.caller, {
      products,
      country: options.country,
      name: options.job,
      round: plan.destination.round,
      retryInconclusive: options.retryInconclusive ?? false,
    });
    this.format = new OutputFormat(options.products, plan.width, plan.layout.delimiter, options.out);
    this.tally = new Tally(options.products);
  }

  /** Starts no further call. The rows that are left are written as pending. */
  stop(reason: string): void {
    this.caller.stop(reason);
  }

  async run(): Promise<Summary> {
    const { destination, options, balance } = this.plan;
    const { tally } = this;
    try {
      await this.assertInputUnchanged();
      await destination.begin(balance.retention_days);
      await this.writeRows();
      await this.assertInputUnchanged();
      const complete = tally.rows.pending === 0;
      const written = await destination.publish({
        complete,
        answered: tally.answered,
        round: this.checker.round,
      });
      return {
        complete,
        stopped: complete ? null : (this.caller.stopped ?? null),
        output: written ? options.out : null,
        rows: tally.rows,
        verdicts: tally.verdicts,
        cache_hits: tally.cacheHits,
        replays: tally.replays,
        spent: formatMoney(this.caller.spent),
        currency: balance.currency,
        first_rejection: tally.firstRejection ?? null,
      };
    } finally {
      this.stop('The job ended.');
      await destination.close();
    }
  }

  private async writeRows(): Promise<void> {
    const { file, layout, kind, options, destination } = this.plan;
    const checked = mapInOrder(readRows(file, layout, kind), (row) => this.start(row), options.concurrency);
    let batch: string[][] = [];
    let chars = 0;
    let rowNumber = 0;
    const write = () => {
      destination.write(this.format.text(batch));
      batch = [];
      chars = 0;
    };
    for await (const [row, outcome] of checked) {
      rowNumber++;
      if (outcome) this.tally.add(outcome, rowNumber);
      batch.push(this.format.record(row, outcome));
      chars += row.chars;
      if (batch.length >= BATCH_ROWS || chars >= BATCH_CHARS) write();
    }
    write();
  }

  private async start(row: Row): Promise<Outcome | undefined> {
    if (row.kind === 'bad') return unanswered('rejected', row.problem);
    if (row.kind !== 'work') return undefined;
    // The cost that the user agreed to is a ceiling, even if the file grows meanwhile.
    if (++this.started > this.plan.rows) throw this.inputChanged();
    const outcome = await this.checker.check(row.identifier);
    if (outcome.status !== 'pending') this.finished++;
    return outcome;
  }

  private async assertInputUnchanged(): Promise<void> {
    if ((await stat(this.plan.file.path)).mtimeMs !== this.plan.modifiedMs) throw this.inputChanged();
  }

  private inputChanged(): BulkError {
    return new BulkError(
      `${this.plan.file.path} changed while the job ran. Run it again: no row is paid for twice.`,
    );
  }
}
