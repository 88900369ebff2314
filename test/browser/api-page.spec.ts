import { createDatabase } from '../support/mysql.js';
import { startService } from '../support/service.js';
import { launchChromium, openTab } from './chromium.js';

test('the API page makes a call, and asks nothing of any other host', async () => {
  const database = await createDatabase();
  const [service, browser] = await Promise.all([startService(database), launchChromium()]);
  try {
    const account = await service.createAccount({ credit: '1' });
    const { page, requests, complaints } = await openTab(browser, `${service.url}/docs`);
    await page.getByRole('button', { name: 'Authorize', exact: true }).click();
    await page.locator('.auth-container input').fill(account.apiKey);
    await page.locator('.auth-container').first().getByText('Authorize', { exact: true }).click();
    await page.locator('.auth-container').getByText('Close').click();
    await page.getByText('Check an identifier').click();
    await page.getByRole('button', { name: 'Try it out' }).click();
    await page.getByRole('button', { name: 'Execute' }).click();

    expect(await page.locator('.live-responses-table').innerText()).toContain('"+14155552671"');
    expect((await account.get('/v1/balance')).json.available).toBe('0.999');
    expect(requests.filter((url) => !url.startsWith(service.url) && !url.startsWith('data:'))).toEqual([]);
    expect(complaints).toEqual([]);
  } finally {
    await Promise.all([browser.close(), service.close()]);
    await database.drop();
  }
});
