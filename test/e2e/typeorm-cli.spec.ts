import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { scratchFolder } from '../support/build.js';
import { createDatabase, type TestDatabase } from '../support/mysql.js';
import { startProgram } from '../support/program.js';

let database: TestDatabase;
let checkout: string;

/** In a copy of the checkout, whose database is named only in `.env`. */
function typeorm(...args: string[]) {
  const { ONCEOVER_ENV_FILE: _, ...env } = process.env;
  const command = [process.execPath, resolve('node_modules/.bin/typeorm-ts-node-esm'), '-d', 'ormconfig.ts'];
  return startProgram([...command, ...args], {
    cwd: checkout,
    env,
  }).exited;
}

beforeAll(async () => {
  database = await createDatabase();
  checkout = scratchFolder('checkout');
  for (const name of ['src', 'ormconfig.ts', 'package.json', 'tsconfig.json']) {
    cpSync(name, join(checkout, name), { recursive: true });
  }
  // As Notepad saves it.
  writeFileSync(join(checkout, '.env'), `\ufeffDATABASE_URL=${database.url}\r\n`);
  expect(await typeorm('migration:run')).toMatchObject({ code: 0 });
});
afterAll(() => database.drop());

test('migration:show reads .env', async () => {
  const { stdout } = await typeorm('migration:show');
  expect(stdout).toMatch(/\[X\] \d+ create_accounts/);
  expect(stdout).not.toContain('[ ]');
});

test('the migrations leave no diff from the entities', async () => {
  expect(await typeorm('migration:generate', 'Nothing', '--check')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('No changes'),
  });
});

test('a new column of an entity makes a migration that adds it, and does nothing else', async () => {
  const entity = join(checkout, 'src/service/accounts/account.entity.ts');
  const column = "@Column({ type: 'int', nullable: true }) tier!: number | null;";
  writeFileSync(entity, readFileSync(entity, 'utf8').replace(/\}\s*$/, `${column} }`));
  expect(await typeorm('migration:generate', 'AddTier')).toMatchObject({ code: 0 });

  const migration = readdirSync(checkout).find((name) => name.endsWith('AddTier.ts'))!;
  const text = readFileSync(join(checkout, migration), 'utf8').replaceAll('\\`', '');
  expect(text.match(/(?<=query\(`)[^`]+/g)).toEqual([
    'ALTER TABLE accounts ADD tier int NULL',
    'ALTER TABLE accounts DROP COLUMN tier',
  ]);
});
