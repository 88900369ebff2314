import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { INestApplicationContext } from '@nestjs/common';
import type { Command } from 'commander';
import { parseMoney } from '../../service/billing/money.js';
import { DEV_DATABASE, DEV_FOLDER } from '../local-mysql/address.js';
import type { LocalMysql } from '../local-mysql/local-mysql.js';
import { untilSignal } from '../../service/platform/until-signal.js';

const DEMO_CREDIT = '100';

export function registerDev(program: Command): void {
  program
    .command('dev')
    .description('Serve on a private local MySQL whose data lasts, with a funded demo account')
    .option('--data <folder>', 'where to keep the database and the demo key', DEV_FOLDER)
    .action(async ({ data }: { data: string }) => {
      const { LocalMysql } = await import('../local-mysql/local-mysql.js');
      console.log(`Starting a private MySQL in ${data}`);
      const mysql = await LocalMysql.start({ folder: data });
      await serveOn(mysql).finally(() => mysql.stop());
    });
}

async function serveOn(mysql: LocalMysql): Promise<void> {
  const { readSettings } = await import('../../service/platform/settings.js');
  const { AppModule } = await import('../../app.module.js');
  const { serve } = await import('../../service/platform/serve.js');
  const databaseUrl = await mysql.database(DEV_DATABASE);
  const ownToken = process.env.OPERATOR_TOKEN?.trim();
  const operatorToken =
    ownToken ||
    (await readOrCreateSecret(join(mysql.folder, 'operator-token'), () =>
      randomBytes(24).toString('base64url'),
    ));
  const settings = readSettings({ ...process.env, DATABASE_URL: databaseUrl, OPERATOR_TOKEN: operatorToken });

  const { app, url } = await serve(AppModule, settings);
  try {
    const apiKey = await readOrCreateSecret(join(mysql.folder, 'demo-api-key'), () => createDemoAccount(app));
    const mysqlEnded = Promise.race([untilSignal().then(() => false), mysql.exited.then(() => true)]);

    const shownToken = ownToken ? 'as set in OPERATOR_TOKEN' : operatorToken;
    console.log(`
Listening on ${url}

  Demo API key    ${apiKey}
  API page        ${url}/docs
  Console         ${url}/console${ownToken ? '' : `#token=${operatorToken}`}
  Operator token  ${shownToken}
  Database        ${databaseUrl}

Paste this twice. The second answer is a replay, and costs nothing:

curl ${url}/v1/verifications \\
  -H 'Authorization: Bearer ${apiKey}' \\
  -H 'Idempotency-Key: order-1042' \\
  -H 'Content-Type: application/json' \\
  -d '{"identifier": "+1 (415) 555-2671", "products": ["phone.format"]}'

Press Ctrl-C to stop.`);
    if (await mysqlEnded) throw new Error(`The private MySQL stopped. Its log is ${mysql.logPath}.`);
  } finally {
    await app.close();
  }
}

/** The secret in the file at `path`, which the first start makes. */
async function readOrCreateSecret(path: string, make: () => string | Promise<string>): Promise<string> {
  if (!existsSync(path)) {
    await writeFile(`${path}.new`, await make(), { mode: 0o600, flush: true });
    await rename(`${path}.new`, path);
  }
  return (await readFile(path, 'utf8')).trim();
}

/**
 * Resolves to an API key of the demo account. If the account exists because only the key's file was lost, it gets a new
 * key.
 */
async function createDemoAccount(app: INestApplicationContext): Promise<string> {
  const { actor, accountActions, keyActions } = (await import('../operations.js')).operationsOf(app);
  const demo = (await accountActions.list()).find(({ name }) => name.toLowerCase() === 'demo');
  const made = demo
    ? await keyActions.issue(actor, String(demo.id))
    : await accountActions.create(actor, { name: 'demo', credit: parseMoney(DEMO_CREDIT) });
  return made.api_key;
}
