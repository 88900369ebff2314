import type { Command } from 'commander';
import { untilSignal } from '../../service/platform/until-signal.js';

export function registerServe(program: Command): void {
  program
    .command('serve')
    .description('Serve on DATABASE_URL, after bringing its schema up to date')
    .action(async () => {
      const { readSettings } = await import('../../service/platform/settings.js');
      const settings = readSettings(process.env);
      const { serve } = await import('../../service/platform/serve.js');
      const { app, url, log } = await serve(settings);
      const stopped = untilSignal();
      // At every level, since whoever started the service may be waiting for this line.
      log.child({}, { level: 'info' }).info(`Listening on ${url}`);
      await stopped;
      await app.close();
    });
}
