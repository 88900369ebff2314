import { stringify } from 'csv-stringify/sync';
import type { VerificationResult } from '../../client/index.js';
import type { Outcome } from './row-result.js';
import type { Row } from './rows.js';

const RESULT_FIELDS = ['verdict', 'cached', 'checked_at', 'details'];

/** What a spreadsheet may run, including the full-width signs that some East Asian versions accept. */
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;

/** A signed number or a phone number. With no letters but an exponent or extension, it can call nothing. */
const NUMBER = /^ *[+-](?![a-z])[\d\p{Zs}\p{Pd}\p{Cf}\p{Sc}().,/%]*((e[+-]?|(x|ext\.?|#) ?)\d+ *)?$/iu;

export function asText(cell: string): string {
  return FORMULA.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell;
}

/** Lays rows out as the input had them, with the results to the right of its widest row. */
export class OutputFormat {
  private readonly delimiter: string;

  constructor(
    private readonly products: readonly string[],
    private readonly width: number,
    inputDelimiter: string,
    path: string,
  ) {
    // Spreadsheets choose the delimiter by the extension, and a semicolon shows what the user's expects of a .csv.
    const forCsv = inputDelimiter === ';' ? ';' : ',';
    this.delimiter = /\.csv$/i.test(path) ? forCsv : /\.(tsv|tab)$/i.test(path) ? '\t' : inputDelimiter;
  }

  record(row: Row, outcome: Outcome | undefined): string[] {
    const padding = Array<string>(Math.max(0, this.width - row.cells.length)).fill('');
    return [...row.cells, ...padding, ...this.added(row, outcome)].map(asText);
  }

  text(records: string[][]): string {
    return stringify(records, {
      delimiter: this.delimiter,
      record_delimiter: 'windows',
      // Import dialogs split on any of these, which would start a new cell, and perhaps a formula.
      quoted_match: /[,;\t\r\n]/,
    });
  }

  private added(row: Row, outcome: Outcome | undefined): string[] {
    if (row.kind === 'header') {
      const results = this.products.flatMap((product) => RESULT_FIELDS.map((field) => `${product}_${field}`));
      return ['onceover_status', 'onceover_identifier', ...results, 'onceover_note'];
    }
    const results = this.products.flatMap((product) =>
      resultCells(outcome?.results.find((result) => result.product === product)),
    );
    return [outcome?.status ?? '', outcome?.identifier ?? '', ...results, outcome?.note ?? ''];
  }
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
