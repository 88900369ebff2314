import { stat } from 'node:fs/promises';
import { parseMoney, sumMoney, type Micros } from '../../service/billing/money.js';
import { OnceoverError, type Balance, type OnceoverClient, type Product } from '../../client/index.js';
import { BulkError } from './bulk-error.js';
import { Destination } from './destination.js';
import { findLayout, fold, type Layout } from './layout.js';
import { readRows } from './rows.js';
import { openTextFile, type TextFile } from './text-file.js';

export interface BulkOptions {
  file: string;
  column: string;
  products: string[];
  out: string;
  concurrency: number;
  country?: string;
  encoding?: string;
  job?: string;
  overwrite?: boolean;
  retryInconclusive?: boolean;
}

/** Everything that can be known before any money moves. */
export interface Plan extends Survey {
  options: BulkOptions;
  file: TextFile;
  modifiedMs: number;
  layout: Layout;
  destination: Destination;
  products: Product[];
  /** The kind of identifier that they take. */
  kind: string;
  balance: Balance;
  maxCost: Micros;
}

interface Survey {
  /** Rows with an identifier to check. */
  rows: number;
  badRows: number;
  /** The most cells in any row. */
  width: number;
  firstIdentifier: string;
}

/** A wrong address should be reported at once, not after a minute of retries. */
const LOOKUP = { deadlineMs: 10_000 };

export async function makePlan(client: OnceoverClient, options: BulkOptions): Promise<Plan> {
  const modifiedMs = (await stat(options.file)).mtimeMs;
  const file = await openTextFile(options.file, options.encoding);
  const layout = await findLayout(file, options.column);
  const work = [fold(options.column), options.products.toSorted(), options.job];
  const destination = await Destination.inspect(options.file, options.out, work, options.overwrite ?? false);

  const { products: catalogue } = await client.products(LOOKUP).catch(explain);
  const products = choose(catalogue, options.products);
  const kind = products[0]?.identifier ?? '';
  const found = await survey(file, layout, kind);
  const balance = await client.balance(LOOKUP).catch(explain);
  const maxCost = BigInt(found.rows) * sumMoney(products.map(({ price }) => parseMoney(price)));
  return { ...found, options, file, modifiedMs, layout, destination, products, kind, balance, maxCost };
}

/** Reads the whole file, so that a fault in its last line is found before the first row is paid for. */
async function survey(file: TextFile, layout: Layout, kind: string): Promise<Survey> {
  const found = { rows: 0, badRows: 0, width: 0, firstIdentifier: '' };
  for await (const row of readRows(file, layout, kind)) {
    found.width = Math.max(found.width, row.cells.length);
    if (row.kind === 'bad') found.badRows++;
    if (row.kind === 'work' && found.rows++ === 0) found.firstIdentifier = row.identifier;
  }
  return found;
}

function choose(catalogue: Product[], ids: string[]): Product[] {
  const products = ids.map((id) => {
    const product = catalogue.find((candidate) => candidate.id === id);
    if (product) return product;
    throw new BulkError(
      `There is no product ${id}. The service has ${catalogue.map((each) => each.id).join(', ')}.`,
    );
  });
  const kinds = new Set(products.map(({ identifier }) => identifier));
  if (kinds.size > 1) {
    throw new BulkError(
      `These products take different identifiers (${[...kinds].join(', ')}). Run a job for each.`,
    );
  }
  return products;
}

function explain(error: unknown): never {
  if (!(error instanceof OnceoverError)) throw error;
  const setting = error.status === 401 || error.status === 403 ? 'ONCEOVER_API_KEY' : 'ONCEOVER_URL';
  throw new BulkError(`The service cannot be used. Check ${setting}. ${error.reason}`, { cause: error });
}
