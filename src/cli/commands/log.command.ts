import { readFile } from 'node:fs/promises';
import type { Command } from 'commander';
import type { LogEntryDto } from '../../service/admin/dto/log.dto.js';
import { subcommand } from '../arguments.js';
import { operate } from '../operate.js';
import { counted, print, table, type OutputOptions } from '../output.js';

const PAGE_ENTRIES = 200;

export function registerLog(program: Command): void {
  subcommand(program, 'log', 'List what operators have done, oldest first').action(
    async (options: OutputOptions) => {
      const entries: LogEntryDto[] = [];
      await operate(async ({ log }) => {
        for (let page; (page = await log.after(entries.at(-1)?.number ?? 0, PAGE_ENTRIES)).length > 0;)
          entries.push(...page);
      });
      print(options, { entries }, () =>
        entries.length > 0
          ? table(['Time', 'Who', 'Action', 'Account', 'Details'], entries.map(rowOf))
          : ['The log is empty.'],
      );
    },
  );

  subcommand(program, 'reapply', 'After a restore, apply the logged actions that the backup lacks')
    .argument('<files...>', 'what "onceover log --json" or GET /admin/log gave before the restore')
    .action(async (files: string[], options: OutputOptions) => {
      const entries = (await Promise.all(files.map(readEntries))).flat();
      const result = await operate(({ reapplier }) => reapplier.reapply(entries));
      print(options, result, ({ applied, present, failed }) => [
        ...failed.map(({ id, action, reason }) => `Not applied: ${action} ${id}. ${reason}`),
        `Applied ${counted(applied, 'action')}. The database had ${present} already.`,
      ]);
      if (result.failed.length > 0) process.exitCode = 1;
    });
}

function rowOf({ created_at, actor, action, account, account_name, details }: LogEntryDto): string[] {
  const shown = Object.entries(details)
    .filter(([name]) => name !== 'hash')
    .map(([name, value]) =>
      Array.isArray(value) ? counted(value.length, 'call') : `${name} ${JSON.stringify(value)}`,
    );
  return [created_at, actor, action, account === null ? '' : `${account} ${account_name}`, shown.join(', ')];
}

async function readEntries(path: string): Promise<LogEntryDto[]> {
  const { legacyHookDecode } = await import('@exodus/bytes/encoding.js');
  const { readExport } = await import('../../service/admin/log/read-export.js');
  try {
    // PowerShell saves a command's output as UTF-16, with a byte order mark.
    return readExport(JSON.parse(legacyHookDecode(await readFile(path), 'utf-8')));
  } catch (cause) {
    throw new Error(`Cannot use ${path}, so nothing was applied: ${(cause as Error).message}`, { cause });
  }
}
