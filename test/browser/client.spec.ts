import { Body, Controller, Get, Header, Post } from '@nestjs/common';
import { bundleClient } from '../../scripts/bundle-client.js';
import { deriveKey, IdempotentClient } from '../../src/client/index.js';
import { Idempotent } from '../../src/index.js';
import { useDatabase } from '../support/library-app.js';
import { launchChromium } from './chromium.js';

let script;
let runs = 0;
let finishSlowRefund;
const slowRefund = new Promise((resolve) => (finishSlowRefund = resolve));

@Controller()
class Shop {
  @Get()
  page() {
    return '<!doctype html><link rel="icon" href="data:,"><script type="module">import * as all from "/client.js"; Object.assign(window, all)</script>';
  }

  @Get('client.js')
  @Header('content-type', 'text/javascript')
  client() {
    return script;
  }

  @Post('refunds')
  @Idempotent()
  async refund(@Body() { slow }) {
    const run = ++runs;
    if (slow) await slowRefund;
    return { run };
  }
}

const apps = useDatabase();
let browser, shop, page;

beforeAll(async () => {
  script = (await bundleClient({ format: 'esm', write: false })).outputFiles[0].text;
  [browser, shop] = await Promise.all([launchChromium(), apps.start({ controllers: [Shop] })]);
  page = await browser.newPage();
  await page.goto(shop.url);
});
afterAll(() => browser?.close());
beforeEach(() => void (runs = 0));

const refund = (options) =>
  page.evaluate(async (given) => {
    const client = new window.IdempotentClient({ url: location.origin });
    try {
      const { body, replayed, key, attempts } = await client.request('POST', '/refunds', given);
      return { run: body.run, replayed, key, attempts };
    } catch (error) {
      return { ours: error instanceof window.OnceoverError, code: error.code, uncertain: error.uncertain };
    }
  }, options);

test('deriveKey gives the keys that it gives in Node', async () => {
  const parts = ['order', 1042, { b: ['é', '😀'], a: 'x'.repeat(200) }];

  expect(await page.evaluate((given) => window.deriveKey(...given), parts)).toBe(deriveKey(...parts));
});

test('a random key runs once, replays, and is bound to its payload', async () => {
  const { key, ...first } = await refund({ json: { amount: 5 } });

  expect(first).toEqual({ run: 1, replayed: false, attempts: 1 });
  expect(await refund({ json: { amount: 5 }, key })).toMatchObject({ run: 1, replayed: true });
  expect(await refund({ json: { amount: 6 }, key })).toEqual({
    ours: true,
    code: 'idempotency_conflict',
    uncertain: false,
  });
  expect(runs).toBe(1);
});

test('a key outside ASCII is the same key as from Node', async () => {
  const key = 'commande-é-😀';
  await refund({ json: {}, key });
  const again = await new IdempotentClient({ url: shop.url }).request('POST', '/refunds', { json: {}, key });

  expect(again.body).toEqual({ run: 1, replayed: true });
});

test('a call that times out waits for its running duplicate, and gets its answer', async () => {
  const refused = page.waitForResponse((response) => response.status() === 409);
  const reply = refund({ json: { slow: true }, attemptTimeoutMs: 1000 });
  await refused.finally(finishSlowRefund);

  expect(await reply).toMatchObject({ run: 1, replayed: true });
  expect(runs).toBe(1);
});
