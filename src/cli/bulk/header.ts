import type { Header } from './table.js';

/** The header is looked for in this many rows. */
export const HEAD_ROWS = 100;

const IDENTIFIER_SIGN = /[\d@]/;

/** One way to read the top of the input: with one delimiter, or from one sheet. */
export interface Reading {
  head: string[][];
}

/**
 * Finds the row that names the column, which also decides the delimiter or the sheet. `rival` is another delimiter or
 * sheet that has the column too, with an identifier below its name. A sheet of notes that only mentions the name is
 * therefore no rival.
 */
export function findHeader<Found extends Reading>(path: string, readings: Found[], name: string) {
  const candidates = readings.flatMap((reading) =>
    reading.head.flatMap((names, index) => {
      const column = names.findIndex((cell) => fold(cell) === fold(name));
      if (column < 0) return [];
      const below = filled(reading.head.slice(index + 1).map((cells) => cells[column] ?? ''));
      // A title may use the column's name too. A header has other names beside it, and identifiers below it.
      const rank = (filled(names).length > 1 ? 2 : 0) + (IDENTIFIER_SIGN.test(below[0] ?? '') ? 1 : 0);
      return { reading, names, index, below, rank };
    }),
  );
  const [best] = candidates.sort(
    (a, b) => b.rank - a.rank || a.index - b.index || b.names.length - a.names.length,
  );
  if (!best) throw missingColumn(path, name, readings);
  // Taking a row of data for the header would leave that row unchecked.
  if (isIdentifier(name)) throw missingHeader(path, name);
  // If the header is repeated, take its first occurrence. A later one may rank higher, but the rows above it would go
  // unchecked.
  const { reading, names } = best;
  const index = reading.head.findIndex((cells) => cells.map(fold).join() === names.map(fold).join());
  const rival = candidates.find(
    (other) => other.reading !== reading && other.below.some((cell) => IDENTIFIER_SIGN.test(cell)),
  );
  return { reading, header: { names: reading.head[index]!, index }, rival: rival?.reading };
}

/** The index of the one column with this name. */
export function findColumn({ names }: Header, name: string): number {
  const columns = (matches: (cell: string) => boolean) =>
    names.flatMap((cell, index) => (matches(cell) ? index : []));
  const similar = columns((cell) => fold(cell) === fold(name));
  const [column, other] = similar.length > 1 ? columns((cell) => cell.trim() === name.trim()) : similar;
  if (column !== undefined && other === undefined) return column;
  throw new Error(
    similar.length === 0
      ? `There is no column called ${quote(name)}. The header has ${listNames(names)}.`
      : `Columns ${similar.map((index) => index + 1).join(' and ')} are both called ${quote(name)}. Rename one.`,
  );
}

function missingColumn(path: string, name: string, readings: Reading[]): Error {
  const rows = readings.flatMap(({ head }) => head.slice(0, 10).map(filled));
  const widest = rows.sort((a, b) => b.length - a.length)[0] ?? [];
  const identifier = widest.find(isIdentifier);
  if (identifier !== undefined) return missingHeader(path, identifier);
  return new Error(
    `${path} has no column called ${quote(name)} in its first ${HEAD_ROWS} rows. ` +
      `Its header seems to be ${listNames(widest)}. If those are names, pass one as --column. ` +
      'If they are data, add a header row above them.',
  );
}

function missingHeader(path: string, value: string): Error {
  return new Error(
    `${path} seems to have no header row: ${quote(value)} is a value, not the name of a column. ` +
      'Add a first row that names every column, and pass one of those names as --column.',
  );
}

/** An address, or many digits and no word. */
function isIdentifier(cell: string): boolean {
  return /\S@\S/.test(cell) || (cell.replace(/\D/g, '').length >= 7 && !/\p{L}{5}|_/u.test(cell));
}

function filled(row: string[]): string[] {
  return row.filter((cell) => cell.trim() !== '');
}

export function listNames(names: string[]): string {
  return filled(names).slice(0, 30).map(quote).join(', ');
}

/** A cell as a message shows it. */
export function quote(cell = ''): string {
  return JSON.stringify(cell.trim().slice(0, 60));
}

/** `Phone Number`, `phone_number` and `"PHONE-NUMBER"` are one name. */
export function fold(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s\p{Cf}"_-]/gu, '');
}
