import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { migrateService } from '../../src/service/platform/schema.js';
import { readSettings } from '../../src/service/platform/settings.js';
import { scratchFolder } from '../support/build.js';
import { createDatabase, startMysql } from '../support/mysql.js';
import { freePort } from '../support/ports.js';
import { startService } from '../support/service.js';

const folder = scratchFolder('tls');
const file = (name: string) => join(folder, name);

function certify(name: string, ...more: string[]): void {
  const args = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`;
  execFileSync('openssl', [...args.split(' '), ...more], { cwd: folder, stdio: 'pipe' });
}

beforeAll(() => ['ca', 'other-ca'].forEach((name) => certify(name)));

describe.each([
  { names: 'DNS:localhost', right: 'localhost', wrong: '127.0.0.1' },
  { names: 'IP:127.0.0.1', right: '127.0.0.1', wrong: 'localhost' },
])('MySQL with a certificate for $names', ({ names, right, wrong }) => {
  let server, database, port;
  const urlOf = (host: string, query: string) =>
    `mysql://secure:password@${host}:${port}/${database.name}?${query}`;
  const connect = (url: string) => migrateService(readSettings({ DATABASE_URL: url }).database);
  const signedBy = (ca: string) => `sslCa=${encodeURIComponent(file(`${ca}.pem`))}`;

  beforeAll(async () => {
    certify(
      'server',
      '-CA',
      'ca.pem',
      '-CAkey',
      'ca.key',
      '-addext',
      `subjectAltName=${names}`,
      '-addext',
      'basicConstraints=CA:FALSE',
    );
    port = await freePort();
    server = await startMysql({
      args: [`--port=${port}`, `--ssl-cert=${file('server.pem')}`, `--ssl-key=${file('server.key')}`],
    });
    database = await createDatabase(server);
    await database.query("CREATE USER secure@'127.0.0.1' IDENTIFIED BY 'password' REQUIRE SSL");
    await database.query(`GRANT ALL ON ${database.name}.* TO secure@'127.0.0.1'`);
  });
  afterAll(async () => {
    await database.drop();
    await server.stop('SIGKILL');
  });

  test('serves a call as a user who must use TLS', async () => {
    await expect(connect(urlOf(right, ''))).rejects.toThrow('Access denied');
    const service = await startService({ url: urlOf(right, signedBy('ca')) });
    const account = await service.createAccount();
    const { json } = await account.verify({ identifier: '+14155552671', products: ['phone.format'] });
    await service.close();
    expect(json.charged).toBe('0.001');
  });

  test('is refused under another CA', async () => {
    await expect(connect(urlOf(right, signedBy('other-ca')))).rejects.toThrow(/DATABASE_URL.*certificate/);
    await expect(connect(urlOf(right, 'ssl=true'))).rejects.toThrow(/DATABASE_URL.*certificate/);
  });

  test(`is refused as ${wrong}`, async () => {
    await expect(connect(urlOf(wrong, signedBy('ca')))).rejects.toThrow(/DATABASE_URL.*does not match/);
  });
});
