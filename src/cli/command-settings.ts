import { existsSync, realpathSync } from 'node:fs';
import { readSettings, type Settings } from '../service/platform/settings.js';
import { DEV_DATABASE, DEV_FOLDER, socketPathFor, socketUrl } from './local-mysql/address.js';

/** Without DATABASE_URL, an operator's command works on the `onceover dev` that runs in this folder, and says so. */
export function commandSettings(env = process.env): Settings {
  if (env.DATABASE_URL?.trim() || !existsSync(DEV_FOLDER)) return readSettings(env);
  const socketPath = socketPathFor(realpathSync(DEV_FOLDER));
  if (!existsSync(socketPath)) return readSettings(env);
  console.error(`Using the private MySQL in ${DEV_FOLDER}, since DATABASE_URL is not set.`);
  return readSettings({ ...env, DATABASE_URL: socketUrl(socketPath, DEV_DATABASE) });
}
