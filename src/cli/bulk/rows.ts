import { pipeline } from 'node:stream';
import { CsvError, parse } from 'csv-parse';
import { BulkError } from './bulk-error.js';
import { csvOptions, fold, type Layout } from './layout.js';
import { readText, type TextFile } from './text-file.js';

type Meaning =
  /** `other` is a title or an empty row, which is copied as it is. */
  { kind: 'header' | 'other' } | { kind: 'bad'; problem: string } | { kind: 'work'; identifier: string };

export type Row = Meaning & { cells: string[]; chars: number };

const MAX_ROW_BYTES = 1024 * 1024;

/** The ways of writing that there is no value, which are not worth paying to check. */
const NOTHING = /^([^\p{L}\p{N}]*|n\/?a|nan|null|none|\\N)$/iu;

/** `kind` is the kind of identifier that the products take. */
export async function* readRows(file: TextFile, layout: Layout, kind: string): AsyncGenerator<Row> {
  const parser = parse({ ...csvOptions(layout), raw: true, max_record_size: MAX_ROW_BYTES });
  // A failure to read destroys the parser, so the loop below sees it.
  pipeline(readText(file), parser, () => undefined);
  const names = layout.header.map(fold);
  let index = 0;
  try {
    for await (const { record: cells, raw } of parser as AsyncIterable<{ record: string[]; raw: string }>) {
      if (cells.some((cell) => swallowedRows(cell, raw))) throw unclosedQuote(file, index);
      const position = index++ - layout.headerIndex;
      const meaning: Meaning =
        position > 0
          ? interpret(cells, names, layout.column, kind)
          : { kind: position === 0 ? 'header' : 'other' };
      yield { cells, chars: raw.length, ...meaning };
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const rowsRead = Number(error.records) - Number(layout.declared);
    if (error.code === 'CSV_QUOTE_NOT_CLOSED') throw unclosedQuote(file, rowsRead);
    const cause =
      error.code === 'CSV_MAX_RECORD_SIZE' ? 'is over 1 MiB, or has a quote that is not closed' : error.code;
    throw new BulkError(`Row ${rowsRead + 1} of ${file.path} ${cause}.`);
  }
}

/** Stray quotes are read as text, but one that opens a cell runs on through the rows below it. */
function swallowedRows(cell: string, raw: string): boolean {
  return cell.startsWith('"') && /[\r\n]/.test(cell) && !raw.includes(`"${cell.replaceAll('"', '""')}"`);
}

function unclosedQuote(file: TextFile, rowsRead: number): BulkError {
  return new BulkError(
    `Row ${rowsRead + 1} of ${file.path} has a quote (") that is not closed. Close or remove it.`,
  );
}

function interpret(cells: string[], names: string[], column: number, kind: string): Meaning {
  const width = cells.findLastIndex((cell) => cell.trim() !== '') + 1;
  if (width === 0) return { kind: 'other' };
  if (width > names.length) {
    return bad(
      `The row has ${width} cells and the header has ${names.length}, so its columns may have shifted.`,
    );
  }
  // Exports that were joined, or printed in pages, repeat their header.
  if (names.every((name, index) => fold(cells[index] ?? '') === name)) return { kind: 'other' };

  const text = cells[column]?.trim() ?? '';
  // In free text, what looks like a spreadsheet's damage may be the value itself.
  if (kind === 'text' && text !== '') return { kind: 'work', identifier: text };
  const identifier = unwrap(text);
  if (NOTHING.test(identifier)) return bad('The identifier is missing.');
  if (/^\+?\d([.,]\d+)?e\+?\d+$/i.test(identifier)) {
    return bad(
      'A spreadsheet rounded this identifier as a number. Format the column as text and export it again.',
    );
  }
  if (/^(=|#[A-Z/0]+[!?]?$)/.test(identifier))
    return bad('The cell holds a formula or its error, not a value.');
  return { kind: 'work', identifier };
}

function bad(problem: string): Meaning {
  return { kind: 'bad', problem };
}

/**
 * Removes what saving a file adds to a cell, so that a row keeps its key from one save to the next:
 * invisible characters, padding, the `'…` and `="…"` that keep a number as text, and the `.0` of a float.
 */
function unwrap(cell: string): string {
  return cell
    .normalize('NFC')
    .replace(/\p{Cf}/gu, '')
    .replace(/\s+/g, ' ')
    .trim()
    .replace(/^=?"(.*)"$|^'(.*)'$|^'([^@]*)$/, '$1$2$3')
    .trim()
    .replace(/^(\+?\d{7,})[.,]00?$/, '$1');
}
