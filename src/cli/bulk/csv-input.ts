import { pipeline } from 'node:stream';
import { CsvError, parse, type Options } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { findHeader, HEAD_ROWS } from './header.js';
import type { Table, TableRow } from './table.js';
import { openTextFile, readText, type TextFile } from './text-file.js';

interface Dialect {
  delimiter: string;
  /** A space follows each delimiter, as in `name, phone`. */
  spaced: boolean;
  /** The first line is Excel's `sep=;`, which is not a row. */
  declared: boolean;
}

const DELIMITERS = [',', ';', '\t', '|'];
const HEAD_CHARS = 256 * 1024;
const MAX_STRAY_NULS = 3;
const MAX_ROW_BYTES = 1024 * 1024;

/** Tries each delimiter, and takes the one that gives a row with the column's name. */
export async function openCsv(path: string, column: string, encoding: string | undefined): Promise<Table> {
  const file = await openTextFile(path, encoding);
  const text = await readHead(file);
  const declaration = /^"?sep=(.)"?[,;\t]*[\r\n]/i.exec(text)?.[1];
  const declared = declaration !== undefined;
  const readings = (declared ? [declaration] : DELIMITERS).map((delimiter) => ({
    delimiter,
    head: parseAll(text, {
      ...parserOptions({ delimiter, declared, spaced: false }),
      to: HEAD_ROWS,
      // The head may end inside a quoted cell. The full reading reports real faults.
      skip_records_with_error: true,
    }),
  }));

  const { reading, header } = findHeader(path, readings, column);
  const { delimiter } = reading;
  const later = header.names.slice(1);
  const spaced = delimiter !== '\t' && later.length > 0 && later.every((cell) => cell.startsWith(' '));
  return {
    path,
    text: { encoding: file.encoding, delimiter },
    header,
    rows: () => readCsv(file, { delimiter, spaced, declared }),
  };
}

function parserOptions({ delimiter, declared, spaced }: Dialect) {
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

async function* readCsv(file: TextFile, dialect: Dialect): AsyncGenerator<TableRow> {
  const parser = parse({ ...parserOptions(dialect), raw: true, max_record_size: MAX_ROW_BYTES });
  // A failure to read destroys the parser, so the loop below sees it.
  pipeline(readText(file), parser, () => undefined);
  let index = 0;
  try {
    for await (const { record: cells, raw } of parser as AsyncIterable<{ record: string[]; raw: string }>) {
      if (cells.some((cell) => swallowedRows(cell, raw))) throw unclosedQuote(file, index);
      index++;
      yield { cells };
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const rowsRead = Number(error.records) - Number(dialect.declared);
    if (error.code === 'CSV_QUOTE_NOT_CLOSED') throw unclosedQuote(file, rowsRead);
    const cause =
      error.code === 'CSV_MAX_RECORD_SIZE' ? 'is over 1 MiB, or has a quote that is not closed' : error.code;
    throw new Error(`Row ${rowsRead + 1} of ${file.path} ${cause}.`);
  }
}

/** Stray quotes are read as text, but one that opens a cell runs on through the rows below it. */
function swallowedRows(cell: string, raw: string): boolean {
  return cell.startsWith('"') && /[\r\n]/.test(cell) && !raw.includes(`"${cell.replaceAll('"', '""')}"`);
}

function unclosedQuote(file: TextFile, rowsRead: number): Error {
  return new Error(
    `Row ${rowsRead + 1} of ${file.path} has a quote (") that is not closed. Close or remove it.`,
  );
}
