import { existsSync, readFileSync } from 'node:fs';
import { parse, populate } from 'dotenv';

export function envFilePath(): string {
  return process.env.ONCEOVER_ENV_FILE || '.env';
}

/** `.env` may be missing. A file that was named may not, since its keys and catalogue would be left out. */
export function requireNamedEnvFile(): void {
  const named = process.env.ONCEOVER_ENV_FILE;
  if (named && !existsSync(named)) throw new Error(`ONCEOVER_ENV_FILE: there is no file ${named}`);
}

/** Reads the file as `ConfigModule` does, with the same parser, for programs that do not load Nest. */
export function loadEnvFile(): void {
  requireNamedEnvFile();
  if (existsSync(envFilePath())) populate(process.env, parse(readFileSync(envFilePath())));
}
