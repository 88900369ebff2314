import { onceover } from '../../support/process.js';
import { until } from '../wait.js';
import { addBreach, type Breaches } from './breaches.js';
import type { Call } from './callers.js';
import type { World } from './world.js';

/** What the shop is sent. It writes two rows under `name`, and takes them back if the purchase is `declined`. */
export interface Purchase {
  name: string;
  variant: string;
  declined?: boolean;
}

interface Item {
  id: number;
  purchase: string;
  variant: string;
  tenant: string;
}

async function itemsByKey({ database }: World): Promise<Map<string, Item[]>> {
  const items = new Map<string, Item[]>();
  for (const item of await database.query<Item>('SELECT * FROM items ORDER BY id'))
    items.set(item.purchase, [...(items.get(item.purchase) ?? []), item]);
  return items;
}

/** Each of the shop's keys has the rows that its answer names and no others, under its own tenant. */
export async function checkRows(world: World, calls: Call[], breaches: Breaches): Promise<void> {
  const items = await itemsByKey(world);
  for (const { key, tenant, answers } of calls) {
    if (!tenant) continue;
    const rows = items.get(key) ?? [];
    if (rows.some((row) => row.tenant !== tenant)) addBreach(breaches, 'wrong tenant', key, rows);
    for (const [text, payload] of answers) {
      const { variant, declined } = payload as Purchase;
      const { ids = [], status } = JSON.parse(text) as { ids?: number[]; status: number };
      if (status !== (declined ? 402 : 201)) addBreach(breaches, 'wrong answer', key, text);
      const expected = ids.map((id) => [id, variant]).join();
      if (rows.map((row) => [row.id, row.variant]).join() !== expected)
        addBreach(breaches, 'wrong rows', key, { text, rows });
    }
  }
}

/** Each sign-up that committed has its mail, always under one id, and no mail names a row that does not exist. */
export async function checkMail(world: World, calls: Call[], breaches: Breaches): Promise<void> {
  const waiting = () => world.database.query(`SELECT 1 FROM onceover_recoveries WHERE scope='' LIMIT 1`);
  // The checks below name whatever is still unsent.
  await until('mail to be sent', async () => (await waiting()).length === 0, 60_000).catch(() => undefined);
  const items = await itemsByKey(world);
  const ids = new Map<string, string>();
  for (const mail of world.outside.mails) {
    const { id, row, name } = mail;
    if (items.get(name)?.[0]?.id !== row) addBreach(breaches, 'mail without row', name, mail);
    if ((ids.get(name) ?? id) !== id) addBreach(breaches, 'mail under two ids', name, mail);
    ids.set(name, id);
  }
  for (const { key, path } of calls)
    if (path === '/sign-ups' && items.has(key) && !ids.has(key)) addBreach(breaches, 'row without mail', key);
}

/**
 * Looks at what the callers who never retry have left, before anyone asks for those keys again. Each recoverable
 * call that began must get its rows by itself, and `onceover executions list` must show every unfinished key.
 */
export async function checkLeftBehind(world: World, calls: Call[], lastFaultAt: number) {
  const { database, outside } = world;
  const breaches: Breaches = {};
  const begun = () =>
    new Set(outside.recorder.calls.flatMap(({ key, point }) => (point === 'booking' ? key : [])));
  const unanswered = calls.filter(({ path, answers }) => path === '/bookings' && answers.size === 0);

  const isCalm = async () => {
    const running = await database.query(
      `SELECT 1 FROM onceover_keys WHERE state='running' AND lease_until>UTC_TIMESTAMP(3) LIMIT 1`,
    );
    const pending = await database.query(`
      SELECT 1 FROM onceover_recoveries r JOIN onceover_keys k USING (scope, idempotency_key)
      WHERE r.state='pending' AND k.state<>'completed' LIMIT 1`);
    return running.length + pending.length === 0;
  };
  // The checks below name whatever is still unfinished.
  await until('recoveries to end', isCalm, 60_000).catch(() => undefined);
  const recoveredInMs = Math.round(performance.now() - lastFaultAt);

  const [items, began] = [await itemsByKey(world), begun()];
  const leftBegun = unanswered.filter(({ key }) => began.has(key));
  for (const { key } of leftBegun) {
    const rows = items.get(key) ?? [];
    if (rows.length !== 2) addBreach(breaches, rows.length === 0 ? 'not recovered' : 'wrong rows', key, rows);
  }

  const { stdout, stderr, code } = await onceover(['executions', 'list', '--json', '--limit', '1000000'], {
    DATABASE_URL: database.url,
    IDEMPOTENCY_LEASE_MS: String(world.leaseMs),
  });
  if (code !== 0) throw new Error(stderr);
  const { executions } = JSON.parse(stdout) as { executions: { key: string; state: string }[] };
  const keys = new Set(executions.map(({ key }) => key));
  const unfinished = await database.query<{ k: Buffer }>(
    `SELECT idempotency_key k FROM onceover_keys WHERE state<>'completed'`,
  );
  for (const { k } of unfinished)
    if (!keys.has(k.toString())) addBreach(breaches, 'not listed', k.toString());

  const listed: Record<string, number> = {};
  for (const { state } of executions) listed[state] = (listed[state] ?? 0) + 1;
  const figures = {
    begunAndUnanswered: leftBegun.length,
    recoveredInMs,
    unfinished: unfinished.length,
    listed,
  };
  return { breaches, figures };
}
