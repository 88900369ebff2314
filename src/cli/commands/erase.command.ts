import type { Command } from 'commander';
import { subcommand, wholeNumber } from '../arguments.js';
import { operate } from '../operate.js';
import { counted, print, type OutputOptions } from '../output.js';

interface Options extends OutputOptions {
  country?: string;
  kind?: string;
  wait: number;
}

export function registerErase(program: Command): void {
  subcommand(program, 'erase', 'Erase an identifier from the cache, saved steps and stored responses')
    .argument('<identifier>', 'a phone number, address or other identifier, as people type it')
    .option('--country <code>', 'for a national phone number, or a VAT number without its prefix')
    .option('--kind <kind>', 'read it only as phone, email, iban, vat or text')
    .option('--wait <seconds>', 'how long to wait for calls that are running', wholeNumber(0, 3600), 60)
    .addHelpText(
      'after',
      '\nIts keys stay spent, and leave the ledger, whose amounts do not change. Exits 1 if something may be left.',
    )
    .action(async (typed: string, options: Options) => {
      const { formsOf } = await import('../../service/admin/actions/eraser.js');
      const forms = formsOf(typed, options);
      const erasure = await operate(({ actor, eraser }) => eraser.erase(actor, forms, options.wait * 1000));
      const {
        complete,
        cached_results: cachedResults,
        keys,
        ledger_entries: ledgerEntries,
        running,
        unreadable,
      } = erasure;
      print(options, { ...erasure, searched_for: forms }, () => [
        `Searched for ${forms.map((form) => JSON.stringify(form)).join(', ')}.`,
        `Erased ${counted(cachedResults, 'cached result')}, and the responses or steps of ${counted(keys, 'key')}.`,
        ledgerEntries > 0 && `Removed the idempotency key from ${ledgerEntries} of the ledger's entries.`,
        running > 0 && `${counted(running, 'call')} had not ended, and may yet store it. Run this again.`,
        unreadable > 0 &&
          `${counted(unreadable, 'record')} could not be read. Run this again with every key in ENCRYPTION_KEYS.`,
      ]);
      if (!complete) process.exitCode = 1;
    });
}
