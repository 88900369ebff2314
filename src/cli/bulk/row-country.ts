import { tryNormalize, type IdentifierKind } from '../../service/catalog/identifier.js';
import { countryOf, countryOfCallingCode, foldName, isBlankCountry } from './countries.js';
import { quote } from './header.js';
import type { DataRow } from './rows.js';

/** Where a row's country comes from: its cell in `column`, or else `fallback`. */
export interface CountrySource {
  column?: number;
  fallback?: string;
}

const COUNTRY_HEADER = /country|pais|^(?:code)?(?:pays|paese|land|kraj|ddi)$/;

/** A column is skipped once this many cells held no country, unless its name says that it holds countries. */
const TRIAL_ROWS = 200;

export function rowCountry({ column, fallback }: CountrySource, kind: IdentifierKind, row: DataRow) {
  const cell = column === undefined ? '' : (row.cells[column] ?? '');
  if (column === undefined || isBlankCountry(cell)) return { country: fallback };
  const country = countryOf(cell) ?? (kind === 'phone' ? countryOfCallingCode(cell) : undefined);
  // An identifier that names its own country needs none.
  if (country !== undefined || tryNormalize(kind, row.identifier) !== undefined) return { country };
  return { problem: `${quote(cell)} is not a known country. Write its two-letter code, such as BR.` };
}

/** For a job with `--country` alone: finds whether a column says that some row belongs to another country. */
export class SuspectColumn {
  private readonly namedCountry: boolean;
  private filled = 0;
  private countries = 0;
  /** Countries that are written out, since many two-letter codes are also states or languages. */
  private spelledOut = 0;
  private hasFallback = false;
  /** Names the first row whose identifier would read differently in the country of its cell. */
  private conflict: string | undefined;

  constructor(
    private readonly name: string,
    private readonly index: number,
    private readonly kind: IdentifierKind,
    private readonly fallback: string,
  ) {
    this.namedCountry = COUNTRY_HEADER.test(foldName(name));
  }

  add({ cells, identifier }: DataRow, rowNumber: number): void {
    const { kind, fallback, namedCountry } = this;
    if (!namedCountry && this.filled >= TRIAL_ROWS && this.countries === 0) return;
    const cell = cells[this.index] ?? '';
    if (isBlankCountry(cell)) return;
    this.filled++;
    const isCallingCode = kind === 'phone' && (namedCountry || cell.includes('+'));
    const country = countryOf(cell) ?? (isCallingCode ? countryOfCallingCode(cell) : undefined);
    if (country === undefined) return;
    this.countries++;
    if (cell.trim().length > 2) this.spelledOut++;
    if (country === countryOf(fallback)) this.hasFallback = true;
    else if (
      !this.conflict &&
      tryNormalize(kind, identifier, country) !== tryNormalize(kind, identifier, fallback)
    )
      this.conflict = `row ${rowNumber} has ${quote(cell)}`;
  }

  assertNoConflict(): void {
    const { name, namedCountry, filled, countries, spelledOut, hasFallback, conflict } = this;
    const holdsCountries =
      namedCountry || spelledOut > filled / 2 || (hasFallback && countries >= 0.9 * filled);
    if (!conflict || !holdsCountries) return;
    throw new Error(
      `The column ${quote(name)} holds countries, and ${conflict}, where --country ${this.fallback} would read the ` +
        `number as another. Pass --country-column ${quote(name)}, or remove that column if it is not about these numbers.`,
    );
  }
}
