import type { Options } from 'csv-parse';
import { parse } from 'csv-parse/sync';
import { BulkError } from './bulk-error.js';
import { readText, type TextFile } from './text-file.js';

/** How a file is written, and where its identifiers are. */
export interface Layout {
  delimiter: string;
  /** A space follows each delimiter, as in `name, phone`. */
  spaced: boolean;
  /** The first line is Excel's `sep=;`, which is not a row. */
  declared: boolean;
  /** The number of rows above the header. */
  headerIndex: number;
  header: string[];
  column: number;
}

const DELIMITERS = [',', ';', '\t', '|'];
const HEAD_CHARS = 256 * 1024;
const HEAD_ROWS = 100;
const MAX_STRAY_NULS = 3;

export function csvOptions({
  delimiter,
  declared,
  spaced,
}: Pick<Layout, 'delimiter' | 'declared' | 'spaced'>) {
  return {
    delimiter,
    // Files that were joined or edited mix their line ends.
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: spaced,
    from: declared ? 2 : 1,
  } satisfies Options;
}

/** The delimiter is the one under which a row names the column, so nothing is guessed from counts of characters. */
export async function findLayout(file: TextFile, name: string): Promise<Layout> {
  const head = await readHead(file);
  const declaration = /^"?sep=(.)"?[,;\t]*[\r\n]/i.exec(head)?.[1];
  const declared = declaration !== undefined;
  const readings = (declared ? [declaration] : DELIMITERS).map((delimiter) => ({
    delimiter,
    rows: parse(head, {
      ...csvOptions({ delimiter, declared, spaced: false }),
      to: HEAD_ROWS,
      // The head may end inside a quoted cell. The full reading reports real faults.
      skip_records_with_error: true,
    }),
  }));

  const candidates = readings.flatMap(({ delimiter, rows }) =>
    rows.flatMap((header, headerIndex) => {
      const column = header.findIndex((cell) => fold(cell) === fold(name));
      if (column < 0) return [];
      return { delimiter, header, headerIndex, rank: rank(header, rows.slice(headerIndex + 1), column) };
    }),
  );
  const [best] = candidates.sort(
    (a, b) => b.rank - a.rank || a.headerIndex - b.headerIndex || b.header.length - a.header.length,
  );
  if (!best)
    throw missingColumn(
      file,
      name,
      readings.flatMap(({ rows }) => rows.slice(0, 10)),
    );

  const { delimiter, header, headerIndex } = best;
  const spaced =
    delimiter !== '\t' && header.length > 1 && header.slice(1).every((cell) => cell.startsWith(' '));
  return { delimiter, spaced, declared, headerIndex, header, column: onlyColumn(header, name) };
}

async function readHead(file: TextFile): Promise<string> {
  let head = '';
  for await (const text of readText(file)) {
    head += text;
    if (head.length >= HEAD_CHARS) break;
  }
  if (head.trim() === '') throw new BulkError(`${file.path} is empty.`);
  if (head.slice(0, 200).split('\0').length > MAX_STRAY_NULS + 1) {
    throw new BulkError(
      `${file.path} is not text, or is UTF-16 with no byte-order mark. Save it as "CSV UTF-8", or pass --encoding utf-16le.`,
    );
  }
  return head;
}

/** A title may use the column's name too. A header has other names beside it, and identifiers below it. */
function rank(row: string[], below: string[][], column: number): number {
  const next = below.find((cells) => cells[column]?.trim())?.[column] ?? '';
  return (filled(row).length > 1 ? 2 : 0) + (/[\d@]/.test(next) ? 1 : 0);
}

function onlyColumn(header: string[], name: string): number {
  const columns = (matches: (cell: string) => boolean) =>
    header.flatMap((cell, index) => (matches(cell) ? index : []));
  const similar = columns((cell) => fold(cell) === fold(name));
  const [column, other] = similar.length > 1 ? columns((cell) => cell.trim() === name.trim()) : similar;
  if (column !== undefined && other === undefined) return column;
  throw new BulkError(
    `Columns ${similar.map((index) => index + 1).join(' and ')} are both called ${JSON.stringify(name)}. Rename one.`,
  );
}

function missingColumn(file: TextFile, name: string, rows: string[][]): BulkError {
  const [widest = []] = rows.map(filled).sort((a, b) => b.length - a.length);
  const names = widest.slice(0, 30).map((cell) => JSON.stringify(cell.slice(0, 40)));
  return new BulkError(
    `${file.path} has no column called ${JSON.stringify(name)} in its first ${HEAD_ROWS} rows. ` +
      `Its header seems to be ${names.join(', ')}. Pass one of those as --column, or add a header row.`,
  );
}

function filled(row: string[]): string[] {
  return row.filter((cell) => cell.trim() !== '');
}

/** `Phone Number`, `phone_number` and `"PHONE-NUMBER"` are one name. */
export function fold(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s\p{Cf}"_-]/gu, '');
}
