import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { findColumn } from '../../src/cli/bulk/header.js';
import { openTable, type InputOptions } from '../../src/cli/bulk/open-table.js';
import { readRows } from '../../src/cli/bulk/rows.js';
import type { IdentifierKind } from '../../src/service/catalog/identifier.js';
import { scratchFolder } from '../support/build.js';

/** Saves an input in a folder of its own, and names an output beside it. */
export function saveInput(content: string | Uint8Array) {
  const folder = scratchFolder('bulk');
  const file = join(folder, 'people.csv');
  writeFileSync(file, content);
  return { folder, file, out: join(folder, 'results.csv') };
}

export const phone = (row: number) => `+1415${2_000_000 + row}`;
export const phones = (count: number) => Array.from({ length: count }, (_, row) => phone(row));

/** An input with one column, `phone`. */
export const list = (values: readonly string[]) => `\uFEFFphone\n${values.join('\n')}\n`;

/** The rows that a job would find in this content. */
export async function readInput(
  content: string | Uint8Array,
  { column = 'phone', kind = 'phone', ...options }: Partial<InputOptions> & { kind?: IdentifierKind } = {},
) {
  const table = await openTable(saveInput(content).file, { column, ...options });
  const rows = [];
  for await (const row of readRows(table, findColumn(table.header, column), kind)) rows.push(row);
  return rows;
}

function readOutput(path: string): Record<string, string>[] {
  return parse(readFileSync(path), { bom: true, columns: true, delimiter: [',', ';'] });
}

export function column({ out }: { out: string }, name: string): string[] {
  return readOutput(out).map((row) => row[name]!);
}
