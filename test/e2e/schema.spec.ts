import { DataSource } from 'typeorm';
import { idempotencyMigrations } from '../../src/index.js';
import { ORIGINAL_COLUMNS } from '../../src/service/platform/own-tables.js';
import { migrateService } from '../../src/service/platform/schema.js';
import { migrate } from '../../src/shared/mysql/migrate.js';
import { createDatabase, type TestDatabase } from '../support/mysql.js';
import { onceover } from '../support/process.js';
import { startReleased } from '../support/released.js';
import { apiCaller, startService } from '../support/service.js';

let database: TestDatabase;

beforeEach(async () => (database = await createDatabase()));
afterEach(() => database.drop());

const run = (...args: string[]) => onceover(args, { DATABASE_URL: database.url, PORT: '0' });
const tables = async () => (await database.query('SHOW TABLES')).flatMap(Object.values);
const failure = (cause: RegExp) => ({ code: 1, stderr: expect.stringMatching(cause) });
const BEHIND = failure(/schema is behind.*"onceover migrate"/);
const setUpLibrary = () =>
  migrate(new DataSource(database.options), idempotencyMigrations(), 'onceover_migrations');

describe('a command that does not migrate', () => {
  test.each([['explain 1 k'], ['audit'], ['account list'], ['key issue 1'], ['erase a@example.com']])(
    '%s says that an empty database is behind, and creates nothing',
    async (command) => {
      expect(await run(...command.split(' '))).toMatchObject(BEHIND);
      expect(await tables()).toEqual([]);
    },
  );

  test('says so too when only the last migration is missing', async () => {
    await migrateService(database.options);
    await database.query('DELETE FROM onceover_migrations ORDER BY id DESC LIMIT 1');
    expect(await run('account', 'list')).toMatchObject(BEHIND);
    expect(await run('account', 'create', 'Acme')).toMatchObject(BEHIND);
    expect(await migrateService(database.options)).toHaveLength(1);
  });
});

describe('account create', () => {
  test('sets up an empty database, even twice at once', async () => {
    const results = await Promise.all(['one', 'two'].map((name) => run('account', 'create', name)));
    expect(results).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(await database.query('SELECT id FROM accounts')).toHaveLength(2);
  });

  test("leaves an app's database alone", async () => {
    await database.query('CREATE TABLE orders (id INT PRIMARY KEY)');
    expect(await run('account', 'create', 'Acme')).toMatchObject(BEHIND);
    expect(await tables()).toEqual(['orders']);
  });
});

describe('migrating', () => {
  const APP_ACCOUNTS =
    'CREATE TABLE accounts (id INT UNSIGNED PRIMARY KEY, name VARCHAR(191), balance BIGINT)';

  test.each(['migrate', 'serve'])(
    "%s refuses an app's own accounts, and creates nothing",
    async (command) => {
      await database.query(APP_ACCOUNTS);
      expect(await run(command)).toMatchObject(failure(/not Onceover's.*: accounts\./));
      expect(await tables()).toEqual(['accounts']);
    },
  );

  test('refuses a table or a view under any name that the service needs', async () => {
    const migrated = await createDatabase();
    await migrateService(migrated.options);
    const names = (await migrated.query('SHOW TABLES')).flatMap(Object.values);
    await migrated.drop();
    expect(new Set(names.filter((name) => !name.startsWith('onceover_')))).toEqual(
      new Set(Object.keys(ORIGINAL_COLUMNS)),
    );

    await database.query('CREATE VIEW ledger AS SELECT 1 amount');
    await database.query('CREATE TABLE daily_replays (day DATE)');
    await expect(migrateService(database.options)).rejects.toThrow(': ledger, daily_replays.');
    expect(await tables()).toEqual(['daily_replays', 'ledger']);
  });

  test("refuses an app's accounts that the released commit migrated over", async () => {
    await database.query(APP_ACCOUNTS);
    await startReleased(['migrate'], { DATABASE_URL: database.url }).exited;
    expect(await tables()).toContain('ledger');
    await expect(migrateService(database.options)).rejects.toThrow("not Onceover's");
  });

  test('goes on after a crash between two statements of a migration', async () => {
    await migrateService(database.options);
    const all = await tables();
    await database.query('DROP TABLE daily_replays, daily_usage, ledger');
    await database.query('DELETE FROM onceover_migrations WHERE timestamp>=1798761600003');
    expect(await migrateService(database.options)).toContain('create_billing_1798761600003');
    expect(await tables()).toEqual(all);
  });

  test("adds the service's tables beside the library's and an app's", async () => {
    await setUpLibrary();
    await database.query('CREATE TABLE orders (id INT PRIMARY KEY)');
    await migrateService(database.options);
    expect(await tables()).toEqual(expect.arrayContaining(['orders', 'onceover_keys', 'accounts', 'ledger']));
  });

  test('serves the accounts that the released commit made', async () => {
    const args = ['account', 'create', 'Acme', '--credit', '25', '--json'];
    const { stdout } = await startReleased(args, { DATABASE_URL: database.url }).exited;
    const service = await startService(database);
    const balance = await apiCaller(service.url, JSON.parse(stdout).api_key)
      .get('/v1/balance')
      .finally(service.close);
    expect(balance.json.available).toBe('25');
  });
});
