import type { IdentifierKind } from '../../service/catalog/identifier.js';
import { quote } from './header.js';
import { SuspectColumn, type CountrySource } from './row-country.js';
import { readRows } from './rows.js';
import { SHAPES } from './shapes.js';
import type { Table } from './table.js';

export type Survey = Awaited<ReturnType<typeof survey>>;

/** A column is taken for the wrong one when less than this share of its values has the right shape. */
const MIN_FITTING_SHARE = 0.2;

/** Reads the whole input, so that a fault in its last row is found before the first is paid for. */
export async function survey(table: Table, column: number, kind: IdentifierKind, countries: CountrySource) {
  const found = {
    /** Rows with an identifier to check. */
    rows: 0,
    badRows: 0,
    allRows: 0,
    /** The most cells in any row. */
    width: 0,
    longestCell: 0,
    longestRow: 0,
    firstIdentifier: '',
  };
  const { names } = table.header;
  const { fallback } = countries;
  const suspects =
    countries.column === undefined && fallback !== undefined
      ? names.map((name, index) => new SuspectColumn(name, index, kind, fallback))
      : [];
  let fitting = 0;
  let misfit: string | undefined;

  for await (const row of readRows(table, column, kind)) {
    found.allRows++;
    found.width = Math.max(found.width, row.cells.length);
    for (const cell of row.cells) found.longestCell = Math.max(found.longestCell, cell.length);
    const length = row.cells.reduce((sum, cell) => sum + cell.length + 1, 0);
    found.longestRow = Math.max(found.longestRow, length);
    if (row.kind === 'bad') found.badRows++;
    if (row.kind !== 'data') continue;
    if (found.rows++ === 0) found.firstIdentifier = row.identifier;
    if (SHAPES[kind].fits(row.identifier)) fitting++;
    else misfit ??= row.identifier;
    for (const suspect of suspects) suspect.add(row, found.allRows);
  }

  for (const suspect of suspects) suspect.assertNoConflict();
  const wrongColumn =
    `The column ${quote(names[column])} does not seem to hold ${SHAPES[kind].plural}: ` +
    `${found.rows - fitting} of its ${found.rows} values are unlike them, such as ${quote(misfit)}.`;
  return { ...found, wrongColumn: fitting < found.rows * MIN_FITTING_SHARE ? wrongColumn : undefined };
}
