import type { IdentifierKind } from '../../service/catalog/identifier.js';
import { fold } from './header.js';
import type { Table, TableRow } from './table.js';

type Meaning =
  /** `other` is a title or an empty row, which is copied as it is. */
  { kind: 'header' | 'other' } | { kind: 'bad'; problem: string } | { kind: 'data'; identifier: string };

export type Row = Meaning & TableRow;

/** The ways of writing that there is no value, which are not worth paying to check. */
export const PLACEHOLDER = /^([^\p{L}\p{N}]*|n\/?a|nan|null|none|\\N)$/iu;

/** Finds each row's identifier in `column`, or why it has none. */
export async function* readRows(table: Table, column: number, kind: IdentifierKind): AsyncGenerator<Row> {
  const names = table.header.names.map(fold);
  // A sheet's cells cannot shift, so there a cell past the header is only a note.
  const maxCells = table.text ? names.length : Infinity;
  let position = -table.header.index;

  const interpret = (cells: string[]): Meaning => {
    const width = cells.findLastIndex((cell) => cell.trim() !== '') + 1;
    if (width === 0) return { kind: 'other' };
    if (width > maxCells) {
      return bad(
        `The row has ${width} cells and the header has ${names.length}, so its columns may have shifted.`,
      );
    }
    // Exports that were joined, or printed in pages, repeat their header.
    if (names.every((name, index) => fold(cells[index] ?? '') === name)) return { kind: 'other' };
    return readIdentifier(cells[column]?.trim() ?? '', kind);
  };

  for await (const { cells, chars, typed } of table.rows()) {
    const meaning: Meaning = position > 0 ? interpret(cells) : { kind: position === 0 ? 'header' : 'other' };
    position++;
    yield { cells, chars, typed, ...meaning };
  }
}

function readIdentifier(text: string, kind: IdentifierKind): Meaning {
  // In free text, what looks like a spreadsheet's damage may be the value itself.
  if (kind === 'text' && text !== '') return { kind: 'data', identifier: text };
  const identifier = unwrap(text);
  if (PLACEHOLDER.test(identifier)) return bad('The identifier is missing.');
  if (/^\+?\d([.,]\d+)?e\+?\d+$/i.test(identifier)) {
    return bad(
      'A spreadsheet rounded this identifier as a number. Format the column as text and export it again.',
    );
  }
  if (/^(=|#[A-Z/0]+[!?]?$)/.test(identifier))
    return bad('The cell holds a formula or its error, not a value.');
  return { kind: 'data', identifier };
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
