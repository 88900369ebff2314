// Takes docs/console.png: node scripts/run.js test/browser/screenshot.ts [FILE] [light|dark] [WIDTH]
import { ReplayCounter } from '../../src/service/admin/console/replay-counter.js';
import { TOKEN } from '../support/console.js';
import { createDatabase, startMysql } from '../support/mysql.js';
import { httpProduct, productsFile, startService } from '../support/service.js';
import { startVendor } from '../support/vendor.js';
import { launchChromium, openTab } from './chromium.js';

const [path = 'docs/console.png', colorScheme = 'light', width = '1240'] = process.argv.slice(2);
const DAYS = 30;
const COMPANIES = ['Quillmere Books', 'Tarnwick Freight', 'Ospreyfold Bank', 'Lumbrook Tickets'];
const CREDITS = ['500', '250', '48', '100'];

let seed = 7;
const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
const pick = <T>(items: T[]) => items[Math.floor(random() ** 1.6 * items.length)]!;

const mysql = await startMysql();
const database = await createDatabase(mysql);
const vendor = await startVendor((_call, res) => {
  if (vendor.calls.length % 499 === 0) return res.writeHead(500).end();
  return { verdict: vendor.calls.length % 61 === 0 ? 'unknown' : 'valid', details: {} };
});
const env = {
  OPERATOR_TOKEN: TOKEN,
  PRODUCTS_FILE: productsFile([
    { id: 'phone.format' },
    httpProduct('phone.line_type', vendor.url, { identifier: 'phone', price: '0.008' }),
    httpProduct('phone.risk', vendor.url, { identifier: 'phone', price: '0.05' }),
  ]),
};
const service = await startService(database, env);
const accounts: Awaited<ReturnType<typeof service.createAccount>>[] = [];
for (const [index, name] of COMPANIES.entries()) {
  accounts.push(await service.createAccount({ name, credit: CREDITS[index] }));
}

let orders = 0;
async function call(retryRate: number): Promise<void> {
  const account = pick(accounts);
  const key = `signup-${++orders}`;
  const number = Math.floor(random() < 0.3 ? random() * 100 : 100 + orders);
  const products = ['phone.format', 'phone.line_type', ...(random() < 0.5 ? ['phone.risk'] : [])];
  const body = { identifier: `+1415555${String(number % 10_000).padStart(4, '0')}`, products };
  const sends = random() < retryRate ? 2 : 1;
  for (let sent = 0; sent < sends; sent++) await account.verify(body, key);
}

for (let sent = 0; sent < 3; sent++)
  await accounts[0]!.verify(
    { identifier: '+1 (415) 555-9871', products: ['phone.format', 'phone.line_type'] },
    'order-1042',
  );

// Each day's calls are really made, and the day's totals are then moved into the past.
for (let ago = DAYS - 1; ago >= 0; ago--) {
  const weekend = [0, 6].includes(new Date(Date.now() - ago * 86_400_000).getUTCDay());
  let left = Math.round((330 - 5 * ago) * (weekend ? 0.6 : 1) * (0.85 + 0.3 * random()));
  const retryRate = { 9: 0.6, 8: 0.25, 20: 0.3 }[ago] ?? 0.06;
  const caller = async () => {
    while (left-- > 0) await call(retryRate);
  };
  await Promise.all(Array.from({ length: 24 }, caller));
  await service.app.get(ReplayCounter).flush();
  await database.query('UPDATE daily_usage SET day=day-INTERVAL ? DAY WHERE day=UTC_DATE()', [ago]);
  // A process writes running totals, so a day's share is what the earlier days do not have.
  await database.query(
    `REPLACE INTO daily_replays SELECT UTC_DATE()-INTERVAL ? DAY, UNHEX(MD5('past')),
      SUM(IF(day=UTC_DATE(),replays,-replays)), SUM(IF(day=UTC_DATE(),saved,-saved)) FROM daily_replays`,
    [ago],
  );
}
await database.query(`DELETE FROM daily_replays WHERE process_id<>UNHEX(MD5('past'))`);

const browser = await launchChromium();
const tab = await openTab(browser, `${service.url}/console#token=${TOKEN}`, {
  colorScheme: colorScheme as 'light' | 'dark',
  viewport: { width: Number(width), height: 800 },
});
await tab.search('order-1042');
await tab.page.screenshot({ path, fullPage: true });

await browser.close();
await service.close();
await vendor.close();
await database.drop();
await mysql.stop();
