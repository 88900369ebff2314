import { InvalidArgumentError, type Command } from 'commander';
import { parseMoney } from '../../service/billing/money.js';
import { parsedBy, wholeNumber } from '../arguments.js';
import type { BulkOptions } from '../bulk/plan.js';

const MAX_CONCURRENCY = 512;

export function registerBulk(program: Command): void {
  program
    .command('bulk')
    .description('Verify a file through ONCEOVER_URL with ONCEOVER_API_KEY. Safe to kill and run again')
    .argument('<file>', 'a CSV, tab-separated or .xlsx file with a header row')
    .requiredOption('--column <name>', 'the column that holds the identifiers', once(String))
    .requiredOption('--products <ids>', 'products to check, separated by commas', parseProducts)
    .requiredOption('--out <file>', 'a .csv or .xlsx for the rows with their results', once(String))
    .option(
      '--country <code>',
      'for national phone numbers and VAT numbers without a prefix',
      once(parseCountry),
    )
    .option(
      '--country-column <name>',
      "the column that holds each row's country, as a code or a name",
      once(String),
    )
    .option('--sheet <name>', 'for a workbook in which several sheets have the column', once(String))
    .option('--encoding <name>', 'for a file that is not UTF-8, UTF-16 or Windows-1252', once(String))
    .option('--concurrency <calls>', 'the most calls under way at once', wholeNumber(1, MAX_CONCURRENCY), 64)
    .option('--max-cost <amount>', 'refuse a job that can cost more', once(parsedBy(parseMoney)))
    .option('--fresh', 'ask the vendors again, without the cache or the answers of other jobs')
    .option('--retry-inconclusive', 'ask again for the results that are unknown')
    .option('--job <name>', 'check, and pay for, rows that jobs with another name have checked', once(String))
    .option('--overwrite', 'replace an output file that this job did not write')
    .option('-y, --yes', 'do not ask before spending')
    .option('--json', 'print the summary as JSON')
    .action(async (file: string, options: Omit<BulkOptions, 'file' | 'keySecret'>) => {
      const { runBulk } = await import('../bulk/terminal.js');
      process.exitCode = await runBulk({ ...options, file });
    });
}

/** Commander would keep the last of two values, and drop the first without a word. */
function once<Value>(parse: (text: string) => Value) {
  return (text: string, earlier: Value | undefined): Value => {
    const value = parse(text);
    if (earlier === undefined || earlier === value) return value;
    throw new InvalidArgumentError(`It is given twice, and a job takes one. Run a job for each.`);
  };
}

function parseProducts(text: string, earlier: string[] = []): string[] {
  const ids = text.split(/[\s,]+/).filter(Boolean);
  if (ids.length === 0) throw new InvalidArgumentError('Name at least one, such as phone.format.');
  return [...new Set([...earlier, ...ids])];
}

function parseCountry(text: string): string {
  if (!/^[a-z]{2}$/i.test(text)) throw new InvalidArgumentError('Use a two-letter code, such as US or GB.');
  return text.toUpperCase();
}
