import { stringify } from 'csv-stringify/sync';
import type { OutputWriter, WriteBytes } from './output.js';

const BATCH_CHARS = 16 * 1024;

/** What a spreadsheet may run, including the full-width signs that some East Asian versions accept. */
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;

/** A signed number or a phone number. It has no letters but an exponent or extension, so it calls no function. */
const NUMBER = /^ *[+-](?![a-z])[\d\p{Zs}\p{Pd}\p{Cf}\p{Sc}().,/%]*((e[+-]?|(x|ext\.?|#) ?)\d+ *)?$/iu;

export function asText(cell: string): string {
  return FORMULA.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell;
}

export class CsvWriter implements OutputWriter {
  private readonly delimiter: string;
  private batch: string[][] = [];
  private chars = 0;

  constructor(
    private readonly write: WriteBytes,
    path: string,
    inputDelimiter = ',',
  ) {
    // Spreadsheets choose the delimiter by the extension. For a .csv, some locales expect the input's semicolon.
    const forCsv = inputDelimiter === ';' ? ';' : ',';
    this.delimiter = /\.csv$/i.test(path) ? forCsv : /\.(tsv|tab)$/i.test(path) ? '\t' : inputDelimiter;
    // Without a byte-order mark, Excel would decode the file in the system's own encoding.
    write('\uFEFF');
  }

  add(cells: string[]): void {
    this.batch.push(cells.map(asText));
    for (const cell of cells) this.chars += cell.length + 1;
    if (this.chars >= BATCH_CHARS) this.flush();
  }

  async end(): Promise<void> {
    this.flush();
  }

  private flush(): void {
    const text = stringify(this.batch, {
      delimiter: this.delimiter,
      record_delimiter: 'windows',
      // Import dialogs split on any of these, which would start a new cell, and perhaps a formula.
      quoted_match: /[,;\t\r\n]/,
    });
    this.write(text);
    this.batch = [];
    this.chars = 0;
  }
}
