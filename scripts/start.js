// `npm start`: serves on DATABASE_URL if there is one, and otherwise on a private local MySQL.
import { existsSync, readFileSync } from 'node:fs';
import { parse, populate } from 'dotenv';

const envFile = process.env.ONCEOVER_ENV_FILE || '.env';
// The service's own parser. Node's takes a byte order mark for part of the first name.
if (existsSync(envFile)) populate(process.env, parse(readFileSync(envFile)));
if (process.env.DATABASE_URL) {
  console.error(
    'Serving on DATABASE_URL. For an API key: npm run onceover -- account create NAME --credit 25',
  );
}
process.argv.splice(2, 0, 'src/cli/main.ts', process.env.DATABASE_URL ? 'serve' : 'dev');
await import('./run.js');
