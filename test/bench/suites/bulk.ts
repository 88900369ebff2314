import { benchBulk } from '../bulk.js';
import { drive } from '../load.js';
import { report } from '../report.js';
import type { Rig } from '../rig.js';
import { startBenchService, verifications } from '../service.js';

const ROWS = 100_000;
const PRODUCTS = ['phone.format'];

/** `onceover bulk` against the API's own rate for the same work: numbers that nobody has checked yet. */
export async function bulk(rig: Rig): Promise<void> {
  const service = await startBenchService(rig);
  let unseen = 0;
  const identifier = () => `+1415${2_000_000 + unseen++}`;
  const shot = () => ({ body: JSON.stringify({ identifier: identifier(), products: PRODUCTS }) });
  const { connect } = verifications(service, { shot, marker: '"cached":false' });
  const run = (rows: number, format?: 'xlsx') =>
    benchBulk({
      url: service.url,
      apiKey: service.accounts[0]!.apiKey,
      products: PRODUCTS,
      rows,
      format,
      identifier,
    });

  console.log('\nBulk files');
  await drive(connect, 64, rig.seconds);
  const rounds = [];
  for (let round = 0; round < Math.min(3, rig.rounds); round++) {
    rounds.push({ api: await drive(connect, 64, 3 * rig.seconds), ...(await run(ROWS)) });
  }
  report(
    '100,000 rows, rows per second',
    rounds.map((round) => round.rowsPerSecond),
  );
  report(
    'bulk / the API',
    rounds.map((round) => round.rowsPerSecond / round.api.perSecond),
    { least: 0.7 },
  );
  report(
    '100,000 rows, peak MB',
    rounds.map((round) => round.peakRssMb),
    { most: 200 },
  );
  report('1,000,000 rows, peak MB', (await run(10 * ROWS)).peakRssMb, { most: 200 });
  const workbook = await run(ROWS, 'xlsx');
  report('a workbook of 100,000 rows, rows per second', workbook.rowsPerSecond);
  report('a workbook of 100,000 rows, peak MB', workbook.peakRssMb, { most: 200 });
  await service.audit();
}
