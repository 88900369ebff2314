import type { VerificationResult } from '../../client/index.js';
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
export function outputCells(
  row: Row,
  result: RowResult | undefined,
  products: readonly string[],
  width: number,
): string[] {
  const padding = Array<string>(Math.max(0, width - row.cells.length)).fill('');
  if (row.kind === 'header') return [...row.cells, ...padding, ...addedNames(products)];
  const results = products.flatMap((id) =>
    resultCells(result?.results.find(({ product }) => product === id)),
  );
  return [
    ...row.cells,
    ...padding,
    result?.status ?? '',
    result?.identifier ?? '',
    ...results,
    result?.note ?? '',
  ];
}

function resultCells(result: VerificationResult | undefined): string[] {
  if (!result) return RESULT_FIELDS.map(() => '');
  const details = JSON.stringify(result.details ?? {});
  return [
    result.verdict ?? result.status,
    String(result.cached),
    result.checked_at ?? '',
    details === '{}' ? '' : details,
  ];
}
