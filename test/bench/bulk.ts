import { randomUUID } from 'node:crypto';
import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { WorkbookWriter } from '@cj-tech-master/excelts';
import { openTable } from '../../src/cli/bulk/open-table.js';
import { ended, startBulk, UNATTENDED } from '../bulk/command.js';
import { built, scratchFolder } from '../support/build.js';

export interface BulkBenchmark {
  url: string;
  apiKey: string;
  products: readonly string[];
  rows: number;
  /** Of the input and the output. */
  format?: 'csv' | 'xlsx';
  /** A different identifier for each row. Phone numbers by default. */
  identifier?: (row: number) => string;
}

const HEADER = ['id', 'name', 'phone', 'city'];
const CHUNK_ROWS = 10_000;

/** Runs the real command on a generated file. The time includes its start and its first reading of the file. */
export async function benchBulk(
  options: BulkBenchmark,
): Promise<{ rowsPerSecond: number; peakRssMb: number }> {
  const { rows, format = 'csv', identifier = (row) => `+1415${2_000_000 + row}` } = options;
  const folder = scratchFolder('bulk');
  const [file, out] = [join(folder, `people.${format}`), join(folder, `results.${format}`)];
  try {
    if (format === 'csv') writeCsv(file, rows, identifier);
    else await writeWorkbook(file, rows, identifier);

    const probe = ['--import', pathToFileURL(built('test/bench/peak-memory.ts')).href];
    const started = performance.now();
    // A job name of its own makes every key new, so a second run does not measure replays.
    const run = await ended(
      startBulk({ ...options, file, out }, [...UNATTENDED, '--job', randomUUID()], probe),
    );
    const seconds = (performance.now() - started) / 1000;

    if (run.code !== 0 || run.replays !== 0 || (await countDone(out)) !== rows) {
      throw new Error(`The job did not check every row once: ${JSON.stringify(run)}`);
    }
    const peakKib = Number(/^peak KiB (\d+)$/m.exec(run.stderr)?.[1]);
    return { rowsPerSecond: rows / seconds, peakRssMb: (peakKib * 1024) / 1e6 };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function writeCsv(file: string, rows: number, identifier: (row: number) => string): void {
  appendFileSync(file, `${HEADER.join()}\r\n`);
  for (let first = 0; first < rows; first += CHUNK_ROWS) {
    const ids = Array.from({ length: Math.min(CHUNK_ROWS, rows - first) }, (_, index) => first + index);
    appendFileSync(file, ids.map((id) => `${id},"Müller, Ann",${identifier(id)},San Francisco\r\n`).join(''));
  }
}

/** With a table of strings, as spreadsheets save it. */
async function writeWorkbook(file: string, rows: number, identifier: (row: number) => string): Promise<void> {
  const workbook = new WorkbookWriter({ filename: file, useSharedStrings: true });
  const sheet = workbook.addWorksheet('People');
  sheet.addRow(HEADER).commit();
  for (let id = 0; id < rows; id++)
    sheet.addRow([id, `Müller, Ann ${id}`, identifier(id), 'San Francisco']).commit();
  await workbook.commit();
}

/** Rows that are done, and in their place. */
async function countDone(path: string): Promise<number> {
  let done = 0;
  for await (const { cells } of (await openTable(path, { column: 'phone' })).rows()) {
    if (cells[0] === String(done) && cells[HEADER.length] === 'done') done++;
  }
  return done;
}
