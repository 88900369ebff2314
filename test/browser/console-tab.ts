import type { Browser, BrowserContextOptions } from 'playwright-core';
import { startConsoleRig, TOKEN, type ConsoleRig } from '../support/console.js';
import { launchChromium, openTab, type Tab } from './chromium.js';

/**
 * Gives each test of a file a database and a service. A test fails if its tab asks for anything outside the
 * console, puts the token in a request's address, or complains of anything that `expectedComplaints` does not match.
 */
export function useConsole() {
  let browser: Browser;
  const ui = {
    rig: undefined as unknown as ConsoleRig,
    service: undefined as unknown as Awaited<ReturnType<ConsoleRig['start']>>,
    tab: undefined as unknown as Tab,
    expectedComplaints: /^$/,
    async open(rest = `#token=${TOKEN}`, options?: BrowserContextOptions) {
      ui.tab = await openTab(browser, `${ui.service.url}/console${rest}`, options);
      return ui.tab.page;
    },
    async press(name: string) {
      await ui.tab.page.getByRole('button', { name }).click();
      await ui.tab.settled();
    },
    async choose(label: string, option: string) {
      await ui.tab.page.getByLabel(label).selectOption({ label: option });
      await ui.tab.settled();
    },
    texts: (selector: string) => ui.tab.page.locator(selector).allTextContents(),
  };

  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  beforeEach(async () => {
    ui.rig = await startConsoleRig();
    ui.service = await ui.rig.start();
    ui.expectedComplaints = /^$/;
  });

  afterEach(async () => {
    await ui.tab.page.close();
    await ui.rig.close();
    const { requests, complaints } = ui.tab;
    expect(
      requests.filter((url) => !url.startsWith(`${ui.service.url}/console`) || /operator/.test(url)),
    ).toEqual([]);
    expect(complaints.filter((complaint) => !ui.expectedComplaints.test(complaint))).toEqual([]);
  });
  return ui;
}
