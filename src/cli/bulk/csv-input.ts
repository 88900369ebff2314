import { pipeline } from 'node:stream';
import { CsvError, parse, type Options } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { findHeader, HEAD_ROWS } from './header.js';
import type { Table, TableRow } from './table.js';
import { readText, type TextFile } from './text-file.js';

const DELIMITERS = [',', ';', '\t', '|'];
const HEAD_CHARS = 256 * 1024;
const MAX_STRAY_NULS = 3;
const MAX_ROW_BYTES = 1024 * 1024;

const CAUSES: Record<string, string> = {
  CSV_QUOTE_NOT_CLOSED: 'has a quote (") that is not closed. Close or remove it',
  CSV_MAX_RECORD_SIZE: 'is over 1 MiB, or has a quote that is not closed',
};

/** Files that were joined or edited mix their line ends, and have rows of any width. */
const LENIENT = { record_delimiter: ['\r\n', '\n', '\r'], relax_column_count: true, relax_quotes: true };

/** Tries each delimiter, and takes the one that gives a row with the column's name. */
export async function openCsv(file: TextFile, column: string): Promise<Table> {
  const text = await readHead(file);
  // Excel may name the delimiter in a first line such as `sep=;`, which is not a row.
  const declared = /^"?sep=(.)"?[,;\t]*[\r\n]/i.exec(text)?.[1];
  const from = declared === undefined ? 1 : 2;
  const readings = (declared === undefined ? DELIMITERS : [declared]).map((delimiter) => ({
    delimiter,
    // The head may end inside a quoted cell. The full reading reports real faults.
    head: parseAll(text, { ...LENIENT, delimiter, from, to: HEAD_ROWS, skip_records_with_error: true }),
  }));

  const { reading, header } = findHeader(file.path, readings, column);
  const { delimiter } = reading;
  // A space may follow each delimiter, as in `name, phone`.
  const later = header.names.slice(1);
  const ltrim = delimiter !== '\t' && later.length > 0 && later.every((cell) => cell.startsWith(' '));
  const rows = () => readCsv(file, { delimiter, from, ltrim });
  return { ...file, text: { encoding: file.encoding, delimiter }, header, rows };
}

async function readHead(file: TextFile): Promise<string> {
  let head = '';
  for await (const text of readText(file)) {
    head += text;
    if (head.length >= HEAD_CHARS) break;
  }
  if (head.trim() === '') throw new Error(`${file.path} is empty.`);
  if (head.slice(0, 200).split('\0').length > MAX_STRAY_NULS + 1) {
    throw new Error(
      `${file.path} is not text, or is UTF-16 with no byte-order mark. Save it as "CSV UTF-8", or pass --encoding utf-16le.`,
    );
  }
  return head;
}

async function* readCsv(file: TextFile, dialect: Options & { from: number }): AsyncGenerator<TableRow> {
  const badRow = (number: number, cause: string) => new Error(`Row ${number} of ${file.path} ${cause}.`);
  const parser = parse({ ...LENIENT, ...dialect, raw: true, max_record_size: MAX_ROW_BYTES });
  // A failure to read destroys the parser, so the loop below sees it.
  pipeline(readText(file), parser, () => undefined);
  let rowNumber = 0;
  try {
    for await (const { record: cells, raw } of parser as AsyncIterable<{ record: string[]; raw: string }>) {
      rowNumber++;
      if (cells.some((cell) => swallowedRows(cell, raw)))
        throw badRow(rowNumber, CAUSES.CSV_QUOTE_NOT_CLOSED!);
      yield { cells };
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw badRow(Number(error.records) + 2 - dialect.from, CAUSES[error.code] ?? error.code);
  }
}

/** Stray quotes are read as text, but one that opens a cell runs on through the rows below it. */
function swallowedRows(cell: string, raw: string): boolean {
  return cell.startsWith('"') && /[\r\n]/.test(cell) && !raw.includes(`"${cell.replaceAll('"', '""')}"`);
}
