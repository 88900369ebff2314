import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser, type BrowserContextOptions } from 'playwright-core';

export function launchChromium(): Promise<Browser> {
  const onPath = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, 'chromium'));
  const executablePath = process.env.CHROMIUM || onPath.find((path) => existsSync(path));
  if (!executablePath)
    throw new Error('Put chromium on PATH, or set CHROMIUM to the path of a Chrome or Chromium.');
  return chromium.launch({ executablePath, args: ['--disable-quic'] });
}

export type Tab = Awaited<ReturnType<typeof openTab>>;

/** A fresh tab that records its requests and complaints. A request to another origin is recorded, and never sent. */
export async function openTab(browser: Browser, url: string, options: BrowserContextOptions = {}) {
  const page = await browser.newPage(options);
  const requests: string[] = [];
  const complaints: string[] = [];
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (message) => complaints.push(message.text()));
  page.on('dialog', (dialog) => {
    complaints.push(`A dialog opened: ${dialog.message()}`);
    void dialog.dismiss();
  });
  await page.route(
    ({ origin }) => origin !== new URL(url).origin,
    (route) => route.abort(),
  );
  const response = (await page.goto(url))!;
  const settled = () => page.waitForFunction(() => !document.querySelector('[aria-busy=true]'));
  await settled();
  return {
    page,
    response,
    requests,
    complaints,
    settled,
    /** The text of each cell of the tables under `selector`. */
    rows: (selector: string) =>
      page
        .locator(`${selector} tbody tr`)
        .evaluateAll((rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent!.trim()))),
    async search(key: string, account = '') {
      await page.getByLabel('Idempotency key').fill(key);
      await page.getByLabel('Account name or id').fill(account);
      await page.getByRole('button', { name: 'Search' }).click();
      await settled();
    },
  };
}
