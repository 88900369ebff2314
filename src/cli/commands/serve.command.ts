import type { Command } from 'commander';

export function registerServe(program: Command): void {
  program
    .command('serve')
    .description('Serve on DATABASE_URL, after bringing its schema up to date')
    .action(async () => {
      const { AppModule } = await import('../../app.module.js');
      const { serveUntilSignal } = await import('../../service/platform/serve.js');
      await serveUntilSignal(AppModule);
    });
}
