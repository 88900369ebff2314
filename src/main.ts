import { AppModule } from './app.module.js';
import { serveUntilSignal } from './service/platform/serve.js';

try {
  await serveUntilSignal(AppModule);
} catch (error) {
  // The message alone, since the error's cause may quote a secret setting.
  console.error(`onceover: ${(error as Error).message}`);
  process.exitCode = 1;
}
