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
      const { IDENTIFIER_KINDS } = await import('../../service/catalog/index.js');
      const { eraseIdentifier, storedForms } = await import('../../service/verification/erase.js');
      const kind = IDENTIFIER_KINDS.find((known) => known === options.kind);
      if (options.kind !== kind) throw new Error(`--kind must be one of ${IDENTIFIER_KINDS.join(', ')}`);
      const forms = storedForms(typed, options.country, kind);
      const { cachedResults, keys, ledgerEntries, running, unreadable } = await operate((operations) =>
        eraseIdentifier(operations, forms, options.wait * 1000),
      );
      const complete = running + unreadable === 0;
      print(
        options,
        {
          complete,
          searched_for: forms,
          cached_results: cachedResults,
          keys,
          ledger_entries: ledgerEntries,
          running,
          unreadable,
        },
        () => [
          `Searched for ${forms.map((form) => JSON.stringify(form)).join(', ')}.`,
          `Erased ${counted(cachedResults, 'cached result')}, and the responses or steps of ${counted(keys, 'key')}.`,
          ledgerEntries > 0 && `Removed the idempotency key from ${ledgerEntries} of the ledger's entries.`,
          running > 0 && `${counted(running, 'call')} had not ended, and may yet store it. Run this again.`,
          unreadable > 0 &&
            `${counted(unreadable, 'record')} could not be read. Run this again with every key in ENCRYPTION_KEYS.`,
        ],
      );
      if (!complete) process.exitCode = 1;
    });
}
