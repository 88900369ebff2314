import { stat } from 'node:fs/promises';
import { OnceoverError, type Balance, type OnceoverClient, type Product } from '../../client/index.js';
import { parseMoney, sumMoney, type Micros } from '../../service/billing/money.js';
import { IDENTIFIER_KINDS, type IdentifierKind } from '../../service/catalog/identifier.js';
import { countryOf } from './countries.js';
import { Destination, type DestinationOptions } from './destination.js';
import { ifFound } from './files.js';
import { findColumn, fold, quote } from './header.js';
import { openTable, type InputOptions } from './open-table.js';
import { addedNames, isWorkbookName } from './output.js';
import type { CountrySource } from './row-country.js';
import { Spending } from './spending.js';
import { survey, type Survey } from './survey.js';
import { MAX_CELL_CHARS, MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, type Table } from './table.js';

export interface BulkOptions extends DestinationOptions, InputOptions {
  products: string[];
  concurrency: number;
  country?: string;
  countryColumn?: string;
  job?: string;
  /** For a job whose record has none yet. */
  keySecret: string;
  retryInconclusive?: boolean;
}

/** Everything that can be known before any money moves. */
export interface Plan extends Survey {
  options: BulkOptions;
  table: Table;
  modifiedMs: number | undefined;
  /** The index of the identifiers' column. */
  column: number;
  countries: CountrySource;
  destination: Destination;
  products: Product[];
  /** The kind of identifier that they take. */
  kind: IdentifierKind;
  balance: Balance;
  spending: Spending;
  maxCost: Micros;
}

/** A wrong address should be reported at once, not after a minute of retries. */
const LOOKUP = { deadlineMs: 10_000 };

export async function makePlan(client: OnceoverClient, options: BulkOptions): Promise<Plan> {
  const modifiedMs = (await ifFound(stat(options.file)))?.mtimeMs;
  const table = await openTable(options.file, options);
  const column = findColumn(table.header, options.column);
  const work = [fold(options.column), options.products.toSorted(), options.job];
  if (options.sheet !== undefined) work.push(table.sheet);
  const destination = await Destination.inspect(options, work);

  const { products: catalogue } = await client.products(LOOKUP).catch(explain);
  const products = choose(catalogue, options.products);
  // A kind that only a newer service knows is sent as it is written.
  const kind = IDENTIFIER_KINDS.find((known) => known === products[0]?.identifier) ?? 'text';
  const countries = countrySource(table, kind, options);
  const found = await survey(table, column, kind, countries);
  if (isWorkbookName(options.out)) assertFitsSheet(found, options.products);
  return {
    ...found,
    options,
    table,
    modifiedMs,
    column,
    countries,
    destination,
    products,
    kind,
    balance: await client.balance(LOOKUP).catch(explain),
    spending: await Spending.start(client).catch(explain),
    maxCost: BigInt(found.rows) * sumMoney(products.map(({ price }) => parseMoney(price))),
  };
}

function countrySource(
  table: Table,
  kind: IdentifierKind,
  { country, countryColumn }: BulkOptions,
): CountrySource {
  const column = countryColumn === undefined ? undefined : findColumn(table.header, countryColumn);
  if (kind !== 'phone' && kind !== 'vat') return { column: undefined, fallback: undefined };
  if (country !== undefined && countryOf(country) === undefined) {
    throw new Error(`--country ${quote(country)} is not a known country. Use a code such as US or GB.`);
  }
  return { column, fallback: country };
}

function assertFitsSheet({ allRows, width, longestCell }: Survey, products: string[]): void {
  const limits = [
    [allRows, MAX_SHEET_ROWS, 'rows'],
    [width + addedNames(products).length, MAX_SHEET_COLUMNS, 'columns'],
    [longestCell, MAX_CELL_CHARS, 'characters in a cell'],
  ] as const;
  for (const [needed, most, unit] of limits) {
    if (needed > most) {
      throw new Error(
        `An .xlsx holds ${most} ${unit}, and the output needs ${needed}. Give --out a .csv name.`,
      );
    }
  }
}

function choose(catalogue: Product[], ids: string[]): Product[] {
  const products = ids.map((id) => {
    const product = catalogue.find((candidate) => candidate.id === id);
    if (product) return product;
    throw new Error(
      `There is no product ${id}. The service has ${catalogue.map((each) => each.id).join(', ')}.`,
    );
  });
  const kinds = new Set(products.map(({ identifier }) => identifier));
  if (kinds.size > 1) {
    throw new Error(
      `These products take different identifiers (${[...kinds].join(', ')}). Run a job for each.`,
    );
  }
  return products;
}

function explain(error: unknown): never {
  if (!(error instanceof OnceoverError)) throw error;
  const setting = error.status === 401 || error.status === 403 ? 'ONCEOVER_API_KEY' : 'ONCEOVER_URL';
  throw new Error(`The service cannot be used. Check ${setting}. ${error.reason}`, { cause: error });
}
