import { isUtf8 } from 'node:buffer';
import { windows1252fromString } from '@exodus/bytes/single-byte.js';
import type { IdentifierKind } from '../../service/catalog/identifier.js';
import { fold } from './header.js';
import { isQuantity, isRounded } from './number-cell.js';
import { SHAPES } from './shapes.js';
import type { Table, TableRow } from './table.js';

type Meaning =
  /** `other` is a title or an empty row, which is copied as it is. */
  { kind: 'header' | 'other' } | { kind: 'bad'; problem: string } | { kind: 'data'; identifier: string };

export type Row = Meaning & TableRow;
export type DataRow = Row & { kind: 'data' };

/** The ways of writing that there is no value, which are not worth paying to check. */
export const PLACEHOLDER = /^([^\p{L}\p{N}]*|n\/?a|nan|null|none|\\N)$/iu;

const LINE_BREAK = /[\r\n]+/;
const FORMULA_PROBLEM = 'The cell holds a formula or its error, not an identifier.';
const ROUNDED_PROBLEM =
  'A spreadsheet rounded this identifier as a number. Format the column as text and export it again.';

/** Finds each row's identifier in `column`, or why it has none. */
export async function* readRows(table: Table, column: number, kind: IdentifierKind): AsyncGenerator<Row> {
  const names = table.header.names.map(fold);
  // A sheet's cells cannot shift, so there a cell past the header is only a note.
  const maxCells = table.text ? names.length : Infinity;
  let position = -table.header.index;

  const interpret = ({ cells, typed, shown }: TableRow): Meaning => {
    const width = cells.findLastIndex((cell) => cell.trim() !== '') + 1;
    if (width === 0) return { kind: 'other' };
    if (width > maxCells) {
      return bad(
        `The row has ${width} cells and the header has ${names.length}, so its columns may have shifted.`,
      );
    }
    // Exports that were joined, or printed in pages, repeat their header.
    if (names.every((name, index) => fold(cells[index] ?? '') === name)) return { kind: 'other' };
    if (shown?.[column] === null) return bad(FORMULA_PROBLEM);
    const typedCell = typed?.find((cell) => cell.column === column);
    if (typedCell && isQuantity(typedCell))
      return bad('The cell holds a date, a time or an amount. Format the column as text and enter it again.');
    if (typedCell && isRounded(typedCell.value)) return bad(ROUNDED_PROBLEM);
    if (isGarbled(cells[column] ?? ''))
      return bad(
        'The cell is UTF-8 text that was read as Windows-1252. Export the file again, all in UTF-8.',
      );
    return readIdentifier((shown?.[column] ?? cells[column] ?? '').trim(), kind);
  };

  for await (const row of table.rows()) {
    const meaning: Meaning = position > 0 ? interpret(row) : { kind: position === 0 ? 'header' : 'other' };
    position++;
    if (table.text && holdsOtherRows(row.cells, table, column, kind)) {
      throw new Error(
        `Row ${position + table.header.index} of ${table.path} has a quote (") that makes one cell of the rows below it. ` +
          'Close or remove it. If the cell does have several lines, save the file as .xlsx.',
      );
    }
    if (meaning.kind === 'data' && row.shown?.[column]) row.cells[column] = row.shown[column];
    yield { cells: row.cells, typed: row.typed, ...meaning };
  }
}

/**
 * Two stray quotes, such as ditto marks, make valid CSV in which the rows between them are one cell. That is
 * taken to have happened if several lines of the record are as wide as a row and have an identifier.
 */
function holdsOtherRows(
  cells: string[],
  { header, text }: Table,
  column: number,
  kind: IdentifierKind,
): boolean {
  if (!cells.some((cell) => LINE_BREAK.test(cell))) return false;
  const lines: string[][] = [[]];
  for (const cell of cells) {
    const [first, ...others] = cell.split(LINE_BREAK).map((line) => line.split(text!.delimiter));
    lines.at(-1)!.push(...(others.length > 0 ? first! : [cell]));
    for (const line of others) lines.push(line);
  }
  // Prose has a space after its commas, and a row has none unless the header has.
  const isProse = (line: string[]) =>
    !header.names[1]?.startsWith(' ') && line.slice(column, column + 2).some((cell) => cell.startsWith(' '));
  const isBlank = (line: string[]) => PLACEHOLDER.test(line[column]?.trim() ?? '');
  const hasIdentifier = (line: string[]) => !isBlank(line) && SHAPES[kind].fits(line[column]!);
  // Some programs leave out a row's empty cells at the end.
  const width = Math.max(column + 1, Math.min(header.names.length, cells.length));
  const rows = lines.filter((line) => line.length >= width && hasIdentifier(line) && !isProse(line));
  // The row that opens the quote, or the one that closes it, may have no identifier itself.
  const blankRows = Number(isBlank(cells));
  // With a single column, two or three lines may well be one person's identifiers, which are rejected for free.
  return rows.length + blankRows >= (header.names.length > 1 ? 2 : 4);
}

function readIdentifier(text: string, kind: IdentifierKind): Meaning {
  // In free text, what looks like a spreadsheet's damage may be the value itself.
  if (kind === 'text' && text !== '') return { kind: 'data', identifier: text };
  const identifier = unwrap(text);
  if (PLACEHOLDER.test(identifier)) return bad('The identifier is missing.');
  if (/^\+?\d([.,]\d+)?e\+?\d+$/i.test(identifier)) return bad(ROUNDED_PROBLEM);
  if (/^(=|#[A-Z/0]+[!?]?$)/.test(identifier)) return bad(FORMULA_PROBLEM);
  return { kind: 'data', identifier };
}

/**
 * Whether the cell is UTF-8 that was decoded as Windows-1252, such as `josÃ©`. One damaged byte, or joining two
 * exports, makes a whole UTF-8 file be decoded that way.
 */
function isGarbled(cell: string): boolean {
  try {
    return /[Â-ô]/.test(cell) && isUtf8(windows1252fromString(cell));
  } catch {
    // The cell has a character that Windows-1252 lacks.
    return false;
  }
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
