import type { IdentifierKind } from '../../service/catalog/identifier.js';
import { quote } from './header.js';
import { CountryColumnFinder, type CountrySource } from './row-country.js';
import { readRows } from './rows.js';
import { SHAPES } from './shapes.js';
import type { Table } from './table.js';

export interface Survey {
  /** Rows with an identifier to check. */
  rows: number;
  badRows: number;
  allRows: number;
  /** The most cells in any row. */
  width: number;
  longestCell: number;
  longestRow: number;
  firstIdentifier: string;
  /** Why the column seems to be the wrong one. */
  wrongColumn?: string;
}

/** A column is taken for the wrong one when less than this share of its values has the right shape. */
const MIN_FITTING_SHARE = 0.2;

/** Reads the whole input, so that a fault in its last row is found before the first is paid for. */
export async function survey(
  table: Table,
  column: number,
  kind: IdentifierKind,
  countries: CountrySource,
): Promise<Survey> {
  const found: Survey = {
    rows: 0,
    badRows: 0,
    allRows: 0,
    width: 0,
    longestCell: 0,
    longestRow: 0,
    firstIdentifier: '',
  };
  const { names } = table.header;
  const shape = SHAPES[kind];
  const countryColumns =
    countries.column === undefined && countries.fallback !== undefined
      ? new CountryColumnFinder(names, kind, countries.fallback)
      : undefined;
  let fitting = 0;
  let misfit: string | undefined;

  for await (const row of readRows(table, column, kind)) {
    found.allRows++;
    found.width = Math.max(found.width, row.cells.length);
    for (const cell of row.cells) found.longestCell = Math.max(found.longestCell, cell.length);
    found.longestRow = Math.max(
      found.longestRow,
      row.cells.reduce((sum, cell) => sum + cell.length + 1, 0),
    );
    if (row.kind === 'bad') found.badRows++;
    if (row.kind !== 'data') continue;
    if (found.rows++ === 0) found.firstIdentifier = row.identifier;
    if (shape.fits(row.identifier)) fitting++;
    else misfit ??= row.identifier;
    countryColumns?.add(row, found.allRows);
  }

  countryColumns?.assertNone();
  if (fitting < found.rows * MIN_FITTING_SHARE) {
    found.wrongColumn =
      `The column ${quote(names[column])} does not seem to hold ${shape.plural}: ` +
      `${found.rows - fitting} of its ${found.rows} values are unlike them, such as ${quote(misfit)}.`;
  }
  return found;
}
