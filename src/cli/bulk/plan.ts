import { OnceoverError, type OnceoverClient, type Product } from '../../client/index.js';
import { parseMoney, sumMoney, type Micros } from '../../service/billing/money.js';
import { IDENTIFIER_KINDS } from '../../service/catalog/identifier.js';
import { countryOf } from './countries.js';
import { Destination } from './destination.js';
import { findColumn, fold, quote } from './header.js';
import type { RunOptions } from './job-record.js';
import { openTable, type InputOptions } from './open-table.js';
import { addedNames, isWorkbookName } from './output.js';
import { Spending } from './spending.js';
import { survey, type Survey } from './survey.js';
import { MAX_CELL_CHARS, MAX_SHEET_COLUMNS, MAX_SHEET_ROWS } from './table.js';

export interface BulkOptions extends RunOptions, InputOptions {
  products: string[];
  concurrency: number;
  country?: string;
  countryColumn?: string;
  job?: string;
  retryInconclusive?: boolean;
  maxCost?: Micros;
  yes?: boolean;
  json?: true;
}

export type Plan = Awaited<ReturnType<typeof makePlan>>;

/** A wrong address should be reported at once, not after a minute of retries. */
const LOOKUP = { deadlineMs: 10_000 };

/** Finds everything that can be known before any money moves. */
export async function makePlan(client: OnceoverClient, options: BulkOptions) {
  const { file, country, countryColumn } = options;
  const table = await openTable(file, options);
  const column = findColumn(table.header, options.column);
  const work = [fold(options.column), options.products.toSorted(), options.job];
  if (options.sheet !== undefined) work.push(table.sheet);
  const destination = await Destination.inspect(options, work);

  const { products: catalogue } = await client.products(LOOKUP).catch(explain);
  const products = choose(catalogue, options.products);
  // A kind that only a newer service knows is sent as it is written.
  const kind = IDENTIFIER_KINDS.find((known) => known === products[0]?.identifier) ?? 'text';
  const countryIndex = countryColumn === undefined ? undefined : findColumn(table.header, countryColumn);
  const countries = kind === 'phone' || kind === 'vat' ? { column: countryIndex, fallback: country } : {};
  if (countries.fallback !== undefined && countryOf(countries.fallback) === undefined)
    throw new Error(`--country ${quote(country)} is not a known country. Use a code such as US or GB.`);

  const found = await survey(table, column, kind, countries);
  if (isWorkbookName(options.out)) assertFitsSheet(found, options.products);
  const balance = await client.balance(LOOKUP).catch(explain);
  const spending = await Spending.start(client).catch(explain);
  return {
    ...found,
    options,
    table,
    column,
    countries,
    destination,
    products,
    kind,
    balance,
    spending,
    maxCost: BigInt(found.rows) * sumMoney(products.map(({ price }) => parseMoney(price))),
  };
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
    const known = catalogue.map((each) => each.id).join(', ');
    throw new Error(`There is no product ${id}. The service has ${known}.`);
  });
  const kinds = [...new Set(products.map(({ identifier }) => identifier))];
  if (kinds.length > 1)
    throw new Error(`These products take different identifiers (${kinds.join(', ')}). Run a job for each.`);
  return products;
}

function explain(error: unknown): never {
  if (!(error instanceof OnceoverError)) throw error;
  const setting = error.status === 401 || error.status === 403 ? 'ONCEOVER_API_KEY' : 'ONCEOVER_URL';
  throw new Error(`The service cannot be used. Check ${setting}. ${error.reason}`, { cause: error });
}
