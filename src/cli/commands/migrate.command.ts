import type { Command } from 'commander';
import { subcommand } from '../arguments.js';
import { print, type OutputOptions } from '../output.js';

export function registerMigrate(program: Command): void {
  subcommand(program, 'migrate', 'Bring the schema in DATABASE_URL up to date').action(
    async (options: OutputOptions) => {
      const { commandSettings } = await import('../command-settings.js');
      const { migrateService } = await import('../../service/platform/schema.js');
      const applied = await migrateService(commandSettings().database);
      print(options, { applied }, () => [
        ...applied.map((name) => `Applied ${name}`),
        'The schema is up to date.',
      ]);
    },
  );
}
