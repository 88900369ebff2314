import type { IdentifierKind } from '../../service/catalog/identifier.js';
import { countryOf, countryOfCallingCode, foldName, isBlankCountry } from './countries.js';
import { quote } from './header.js';
import { tryNormalize } from './subject.js';

/** Where a row's country comes from: its cell in `column`, or else `fallback`. */
export interface CountrySource {
  column: number | undefined;
  fallback: string | undefined;
}

const COUNTRY_HEADER = /country|pais|^(?:code)?(?:pays|paese|land|kraj|ddi)$/;

/** A column is skipped once this many cells held no country, unless its name says that it holds countries. */
const TRIAL_ROWS = 200;

export function rowCountry(
  { column, fallback }: CountrySource,
  kind: IdentifierKind,
  { cells, identifier }: { cells: string[]; identifier: string },
): { country?: string; problem?: string } {
  const cell = column === undefined ? '' : (cells[column] ?? '');
  if (column === undefined || isBlankCountry(cell)) return { country: fallback };
  const country = countryOf(cell) ?? (kind === 'phone' ? countryOfCallingCode(cell) : undefined);
  // An identifier that names its own country needs none.
  if (country !== undefined || tryNormalize(kind, identifier) !== undefined) return { country };
  return { problem: `${quote(cell)} is not a known country. Write its two-letter code, such as BR.` };
}

interface ColumnCounts {
  name: string;
  namedCountry: boolean;
  filled: number;
  countries: number;
  /** Countries that are written out, since many two-letter codes are also states or languages. */
  spelledOut: number;
  hasOwnCountry: boolean;
  /** The first row whose identifier would read differently in the country of its cell. */
  conflict?: { rowNumber: number; cell: string };
}

/** For a job with `--country` alone: finds a column that says some row belongs to another country. */
export class CountryColumnFinder {
  private readonly columns: ColumnCounts[];

  constructor(
    names: string[],
    private readonly kind: IdentifierKind,
    private readonly country: string,
  ) {
    this.columns = names.map((name) => ({
      name,
      namedCountry: COUNTRY_HEADER.test(foldName(name)),
      filled: 0,
      countries: 0,
      spelledOut: 0,
      hasOwnCountry: false,
    }));
  }

  add({ cells, identifier }: { cells: string[]; identifier: string }, rowNumber: number): void {
    const { kind } = this;
    for (const [index, column] of this.columns.entries()) {
      if (!column.namedCountry && column.filled >= TRIAL_ROWS && column.countries === 0) continue;
      const cell = cells[index] ?? '';
      if (isBlankCountry(cell)) continue;
      column.filled++;
      const isCallingCode = kind === 'phone' && (column.namedCountry || cell.includes('+'));
      const country = countryOf(cell) ?? (isCallingCode ? countryOfCallingCode(cell) : undefined);
      if (country === undefined) continue;
      column.countries++;
      if (cell.trim().length > 2) column.spelledOut++;
      if (country === countryOf(this.country)) column.hasOwnCountry = true;
      else if (!column.conflict && this.readsDifferently(identifier, country))
        column.conflict = { rowNumber, cell };
    }
  }

  assertNone(): void {
    const found = this.columns.find((column) => column.conflict && isEvident(column));
    if (!found?.conflict) return;
    const { rowNumber, cell } = found.conflict;
    throw new Error(
      `The column ${quote(found.name)} holds countries, and row ${rowNumber} has ${quote(cell)}, ` +
        `where --country ${this.country} would read the number as another. Pass --country-column ${quote(found.name)}, ` +
        'or remove that column if it is not about these numbers.',
    );
  }

  private readsDifferently(identifier: string, country: string): boolean {
    return tryNormalize(this.kind, identifier, country) !== tryNormalize(this.kind, identifier, this.country);
  }
}

function isEvident({ namedCountry, filled, countries, spelledOut, hasOwnCountry }: ColumnCounts): boolean {
  return namedCountry || spelledOut > filled / 2 || (hasOwnCountry && countries >= 0.9 * filled);
}
