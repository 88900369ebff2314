// What a build can lose: the files and packages that the service finds at run time.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { BUILT_IN_PRODUCTS } from '../../src/service/vendors/registry.js';
import { launchDev } from '../support/dev.js';
import { startDns } from '../support/dns.js';
import { send } from '../support/http.js';
import { copyEmptyData } from '../support/mysql-server.js';
import { apiCaller } from '../support/service.js';
import { startVendor } from '../support/vendor.js';
import { run } from './apps.js';

const VALID = {
  phone: '+14155552671',
  email: 'ada@shop.example',
  iban: 'DE89370400440532013000',
  vat: 'DE136695976',
};

/** Fetches the console and the API page, and every file that they link to or import. */
export async function expectPagesToLoad(url: string) {
  const found = new Set(['/console', '/docs', '/openapi.json'].map((path) => url + path));
  for (const address of found) {
    const { status, headers, text } = await send(address, { method: 'GET' });
    expect([address, status]).toEqual([address, 200]);
    const link = headers['content-type']!.includes('html')
      ? /(?:src|href)=["'](\.?\/[^"']+)/g
      : /^import .*'(\.\/.+)';$/gm;
    for (const [, path] of text.matchAll(link)) found.add(new URL(path!, address).href);
  }
  expect([...found].join()).toMatch(/uplot.*swagger-ui-bundle.*chart\.js/i);
}

/** Runs the installed command to its end. Its output says whether it loaded Nest. */
export function runProbed(folder: string, args: string, env = {}) {
  const probe = 'data:text/javascript,process.on("exit",()=>console.log("Nest:","getMetadata" in Reflect))';
  return run(
    folder,
    [process.execPath, '--import', probe, 'node_modules/.bin/onceover', ...args.split(' ')],
    env,
  );
}

/** From Windows-1252 with a country's name to a workbook, and from that to text. */
async function expectBulkToVerify(folder: string, env: object) {
  await writeFile(join(folder, 'in.csv'), 'name,tel,land\nRené Müller,030 901820,Deutschland\n', 'latin1');
  const bulk = 'bulk --column tel --country-column land --yes';
  await runProbed(folder, `${bulk} in.csv --products phone.format --out out.xlsx`, env);
  const output = await runProbed(folder, `${bulk} out.xlsx --products remote --out out.csv`, env);

  expect(output).toContain('Nest: false');
  expect(await readFile(join(folder, 'out.csv'), 'utf8')).toMatch(/René Müller.*,valid,.*,valid,/);
}

/** Runs the installed command in `folder`: every built-in check, a vendor, the pages, `bulk` and `audit`. */
export async function expectDevToServe(folder: string) {
  const onceover = join(folder, 'node_modules/.bin/onceover');
  const dns = await startDns({
    'shop.example': { MX: [[10, 'mx.shop.example']] },
    'mx.shop.example': { A: ['192.0.2.1'] },
  });
  const vendor = await startVendor();
  const remote = {
    id: 'remote',
    identifier: 'phone',
    price: '0.01',
    routes: [{ vendor: 'http', url: vendor.url }],
  };
  const products = [...BUILT_IN_PRODUCTS, remote];
  await writeFile(join(folder, 'products.json'), JSON.stringify({ products }));
  await copyEmptyData(join(folder, '.onceover'));
  const dev = launchDev([onceover, 'dev'], folder, {
    DNS_SERVERS: dns.address,
    PRODUCTS_FILE: 'products.json',
  });
  try {
    const { url, apiKey, paste } = await dev.ready();
    const answer = await paste();
    expect(answer).toMatchObject({ replayed: false, results: [{ verdict: 'valid' }] });
    expect(await paste()).toEqual({ ...answer, replayed: true });

    const caller = apiCaller(url, apiKey);
    for (const { id, identifier } of products) {
      const { json } = await caller.verify({ identifier: VALID[identifier], products: [id] });
      expect(json).toMatchObject({ results: [{ product: id, verdict: 'valid' }] });
    }
    expect(dns.queries).toContain('MX shop.example');
    expect(vendor.calls).toHaveLength(1);
    expect((await caller.verify({ products: 7 })).json).toMatchObject({ code: 'invalid_request' });
    await expectPagesToLoad(url);

    await expectBulkToVerify(folder, { ONCEOVER_URL: url, ONCEOVER_API_KEY: apiKey });
    await run(folder, [onceover, 'audit']);
  } finally {
    await Promise.all([dev.stop('SIGINT'), dns.close(), vendor.close()]);
  }
  expect(await dev.exited).toMatchObject({ code: 0, stderr: '' });
}
