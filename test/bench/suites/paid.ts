import { compare } from '../compare.js';
import { drive } from '../load.js';
import { report } from '../report.js';
import { bytesPerRow, peakMemoryMb, type Rig } from '../rig.js';
import { headersOf, nearItsLimits, startBenchService, vendorCalls, verifications } from '../service.js';

/** Paid calls against a transaction per request, and through a vendor. */
export async function paid(rig: Rig): Promise<void> {
  const service = await startBenchService(rig, 1000);
  // The baseline gets tables of its own, filled the same way.
  const twin = await startBenchService(rig);
  await twin.stop();
  const textbook = {
    ...(await rig.server('test/bench/apps/paid-textbook.ts', twin.env)),
    accounts: twin.accounts,
  };

  const busy = await compare(rig, 'Paid calls', {
    textbook: verifications(textbook),
    'cache hits': verifications(service),
    'cache hits, near the limits': nearItsLimits(service),
    'vendor, 1 account': vendorCalls(service, service.accounts.slice(0, 1), 512),
    'vendor, 1,000 accounts': vendorCalls(service, service.accounts, 512),
  });
  busy.ratio('cache hits', 'textbook', { least: 12 });
  busy.ratio('cache hits, near the limits', 'textbook', { least: 12 });
  busy.ratio('vendor, 1 account', 'cache hits', { least: 0.5 });
  busy.ratio('vendor, 1,000 accounts', 'vendor, 1 account', { least: 1 });

  const lone = await compare(rig, 'Paid calls on one connection', {
    textbook: verifications(textbook, { connections: 1 }),
    onceover: verifications(service, { connections: 1 }),
  });
  lone.ratio('onceover', 'textbook', { most: 1 }, 'medianMs');
  report('peak memory of the service, MB', peakMemoryMb(service.pid), { most: 300 });
  for (const table of ['onceover_keys', 'ledger', 'onceover_results']) {
    report(`bytes for each row of ${table}`, await bytesPerRow(service.database, table));
  }
  await service.audit();
}

/** Refusals must be cheap, and must leave room for other accounts. */
export async function floods(rig: Rig): Promise<void> {
  const service = await startBenchService(rig, 2);
  const [first, other] = service.accounts;
  const spent = verifications(service, { shot: () => ({ key: 'spent' }) }).connect();
  await spent();
  await spent.close?.();

  const conflicting = { key: 'spent', headers: headersOf(first!), body: '{"identifier":"other"}' };
  const limited = { headers: headersOf(service.limited) };
  let guesses = 0;
  const guess = () => ({ headers: { authorization: `Bearer oo_${String(guesses++).padStart(48, '0')}` } });
  const refusals = {
    409: verifications(service, { shot: () => conflicting, status: 409, marker: 'idempotency_conflict' }),
    429: verifications(service, {
      shot: () => limited,
      status: 429,
      marker: 'realtime_rate_limited',
      tolerate: 200,
    }),
    401: verifications(service, { shot: guess, status: 401, marker: 'unauthorized' }),
  };
  const result = await compare(rig, 'Floods', { ...refusals, paid: verifications(service) });

  const bystander = verifications({ ...service, accounts: [other!] });
  for (const [status, flood] of Object.entries(refusals)) {
    result.ratio(status, 'paid', { least: 1 });
    const [, served] = await Promise.all([
      drive(flood.connect, 64, rig.seconds),
      drive(bystander.connect, 4, rig.seconds),
    ]);
    report(`another account during the ${status} flood, median ms`, served.medianMs);
  }
  await service.audit();
}
