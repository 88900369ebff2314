import { Writable } from 'node:stream';
import { WorkbookWriter, type CellValue, type WorksheetWriter } from '@cj-tech-master/excelts';
import type { OutputWriter, WriteBytes } from './output.js';
import { MAX_CELL_CHARS, type TypedCell } from './table.js';

/** What XML cannot hold, and an underscore that would be read as the start of such a character's escape. */
const NEEDS_ESCAPE = /(?![\t\n])\p{Cc}|[\ufffe\uffff]|_(?=x[\da-f]{4}_)/giu;

const BATCH_ROWS = 128;

/** Writes one sheet. Text goes into text cells, so no spreadsheet takes it for a number or a formula. */
export class XlsxWriter implements OutputWriter {
  private readonly workbook: WorkbookWriter;
  private readonly sheet: WorksheetWriter;
  /** The library identifies a style by object identity, so each format has one object. */
  private readonly styles = new Map<string, { numFmt: string }>();
  private failure: unknown;

  constructor(write: WriteBytes, sheetName = 'Results') {
    const stream = new Writable({
      write: (bytes: Uint8Array, _encoding, done) => {
        try {
          write(bytes);
        } catch (error) {
          // The library listens for errors only once it ends the file.
          this.failure ??= error;
        }
        done();
      },
    });
    // A table of shared strings would grow with the rows.
    this.workbook = new WorkbookWriter({ stream, useStyles: true, useSharedStrings: false });
    this.sheet = this.workbook.addWorksheet(sheetName);
    this.sheet.stream.pause();
  }

  add(cells: string[], typed: TypedCell[] = []): void {
    if (this.failure) throw this.failure;
    const row = this.sheet.addRow([]);
    const set = (column: number, value: CellValue, format: string) => {
      const cell = row.getCell(column + 1);
      cell.value = value;
      cell.style = this.styleOf(format);
    };
    cells.forEach((text, column) => {
      // Only a result's details can be too long: the plan has checked the input's cells.
      if (text !== '') set(column, textValue(text.slice(0, MAX_CELL_CHARS)), '@');
    });
    for (const { column, value, format = 'General' } of typed) set(column, value, format);
    row.commit();
    if (row.number % BATCH_ROWS === 0) this.flush();
  }

  async end(): Promise<void> {
    this.flush();
    this.sheet.stream.resume();
    await this.workbook.commit();
    if (this.failure) throw this.failure;
  }

  /** The library would compress one row in each iteration of the event loop, and fall ever further behind the job. */
  private flush(): void {
    const { stream } = this.sheet;
    const xml = stream.read();
    if (xml?.length) stream.emit('data', xml);
  }

  private styleOf(numFmt: string): { numFmt: string } {
    let style = this.styles.get(numFmt);
    if (!style) this.styles.set(numFmt, (style = { numFmt }));
    return style;
  }
}

/** Spreadsheets trim a cell unless it asks them not to, which the library writes only for rich text. */
function textValue(cell: string): CellValue {
  const text = escapeCharacters(cell);
  return text === text.trim() ? text : { richText: [{ text }] };
}

function escapeCharacters(text: string): string {
  return text.replace(
    NEEDS_ESCAPE,
    (found) => `_x${found.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}_`,
  );
}
