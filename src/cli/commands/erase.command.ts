import type { Command } from 'commander';
import { COUNTRY, KIND, subcommand, wholeNumber } from '../arguments.js';
import { operate } from '../operate.js';
import { counted, describeUnreadable, print, type OutputOptions } from '../output.js';

interface Options extends OutputOptions {
  country?: string;
  kind?: string;
  wait: number;
}

export function registerErase(program: Command): void {
  subcommand(program, 'erase', 'Erase an identifier from the cache, saved steps and stored responses')
    .argument('<identifier>', 'a phone number, address or other identifier, as people type it')
    .option(...COUNTRY)
    .option(...KIND)
    .option('--wait <seconds>', 'how long to wait for calls that are running', wholeNumber(0, 3600), 60)
    .addHelpText(
      'after',
      '\nIts keys stay spent, and leave the ledger, whose amounts do not change. Exits 1 if something may be left.',
    )
    .action(async (typed: string, options: Options) => {
      const { formsOf } = await import('../../service/verification/identifier-forms.js');
      const forms = formsOf(typed, options);
      const erasure = await operate(({ actor, eraser }) => eraser.erase(actor, forms, options.wait * 1000));
      const { complete, cached_results, keys, ledger_entries, running, unreadable, unnamed } = erasure;
      print(options, { ...erasure, searched_for: forms }, () => [
        `Searched for ${forms.map((form) => JSON.stringify(form)).join(', ')}.`,
        `Erased ${counted(cached_results, 'cached result')}, and the responses or steps of ${counted(keys, 'key')}.`,
        keys > 0 && `A key that was made from it stays readable until ${erasure.keys_expire_at} at most.`,
        ledger_entries > 0 && `Removed the idempotency key from ${ledger_entries} of the ledger's entries.`,
        running > 0 && `${counted(running, 'call')} had not ended, and may yet store it. Run this again.`,
        describeUnreadable(unreadable),
        unnamed > 0 &&
          `${counted(unnamed, 'unfinished call')} may be about it, with no identifier to tell by. Free those that "onceover executions list --state resumable,abandoned" shows without a label, and run this again.`,
      ]);
      if (!complete) process.exitCode = 1;
    });
}
