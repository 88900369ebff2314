import { InvalidArgumentError, type Command } from 'commander';
import type { CommandOptions } from '../bulk/terminal.js';
import { wholeNumber } from '../arguments.js';

const MAX_CONCURRENCY = 512;

export function registerBulk(program: Command): void {
  program
    .command('bulk')
    .description('Verify a CSV file through ONCEOVER_URL with ONCEOVER_API_KEY. Safe to kill and run again')
    .argument('<file>', 'a CSV or tab-separated file with a header row')
    .requiredOption('--column <name>', 'the column that holds the identifiers')
    .requiredOption('--products <ids>', 'products to check, separated by commas', parseProducts)
    .requiredOption('--out <file>', 'where to write the rows with their results')
    .option('--country <code>', 'for national phone numbers and VAT numbers without a prefix', parseCountry)
    .option('--encoding <name>', 'for a file that is not UTF-8, UTF-16 or Windows-1252')
    .option('--concurrency <calls>', 'the most calls under way at once', wholeNumber(1, MAX_CONCURRENCY), 64)
    .option('--retry-inconclusive', 'ask again for the results that are unknown or failed')
    .option('--job <name>', 'check, and pay for, rows that jobs with another name have checked')
    .option('--overwrite', 'replace an output file that this job did not write')
    .option('-y, --yes', 'do not ask before spending')
    .option('--json', 'print the summary as JSON')
    .action(async (file: string, options: Omit<CommandOptions, 'file'>) => {
      const { runBulk } = await import('../bulk/terminal.js');
      process.exitCode = await runBulk({ ...options, file });
    });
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
