import type { RowResult } from './row-result.js';
import type { Row } from './rows.js';
import type { TypedCell } from './table.js';

/** Turns rows into the bytes of one file format. */
export interface OutputWriter {
  add(cells: string[], typed?: TypedCell[]): void;
  end(): Promise<void>;
}

export type WriteBytes = (data: string | Uint8Array) => void;

const RESULT_FIELDS = ['verdict', 'cached', 'checked_at', 'details'];

export function isWorkbookName(path: string): boolean {
  return /\.xlsx$/i.test(path);
}

export function addedNames(products: readonly string[]): string[] {
  const results = products.flatMap((product) => RESULT_FIELDS.map((field) => `${product}_${field}`));
  return ['onceover_status', 'onceover_identifier', ...results, 'onceover_note'];
}

/** The row as the input had it, with its results to the right of the input's widest row. */
export function outputCells(row: Row, result: RowResult | undefined, products: string[], width: number) {
  const padding = Array<string>(Math.max(0, width - row.cells.length)).fill('');
  return row.cells.concat(
    padding,
    row.kind === 'header' ? addedNames(products) : addedCells(products, result),
  );
}

function addedCells(products: string[], row: Partial<RowResult> = {}): string[] {
  const results = products.flatMap((id) => {
    const result = row.results?.find(({ product }) => product === id);
    if (!result) return RESULT_FIELDS.map(() => '');
    const { verdict, status, cached, checked_at } = result;
    const details = JSON.stringify(result.details ?? {});
    return [verdict ?? status, String(cached), checked_at ?? '', details === '{}' ? '' : details];
  });
  return [row.status ?? '', row.identifier ?? '', ...results, row.note ?? ''];
}
