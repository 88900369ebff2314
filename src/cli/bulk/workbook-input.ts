import { WorkbookReader, type Cell, type CellValue, type WorksheetReader } from '@cj-tech-master/excelts';
import { openPromise as openZip } from 'yauzl';
import { DAY_MS } from '../../shared/time.js';
import { BulkError } from './bulk-error.js';
import { findHeader, fold, HEAD_ROWS, quote, type Reading } from './header.js';
import { numberCell } from './number-cell.js';
import { Spool } from './spool.js';
import { MAX_SHEET_ROWS, type Table, type TableRow } from './table.js';

interface Sheet extends Reading {
  name: string;
  rows: Spool<TableRow>;
}

/** The serial number of 1 January 1970. */
const UNIX_EPOCH_SERIAL = 25_569;

const MAX_UNPACKED_BYTES = 2 * 1024 ** 3;
/** A workbook's table of strings is in memory while its sheets are read. */
const MAX_STRINGS_BYTES = 256 * 1024 ** 2;

/**
 * Reads the sheet that has the column. The workbook is parsed once, into a spool, so that its table of strings
 * is out of memory before the job runs.
 */
export async function openWorkbook(path: string, column: string): Promise<Table> {
  const sheets = await readSheets(path);
  const { reading, header } = findHeader(path, sheets, column);
  const other = sheets.find((sheet) => sheet !== reading && hasColumn(sheet, column));
  if (other) {
    throw new BulkError(
      `The sheets ${quote(reading.name)} and ${quote(other.name)} of ${path} both have a column ${quote(column)}. ` +
        'A job checks one sheet: hide the others, or save it as a file of its own.',
    );
  }
  return { path, sheet: reading.name, header, rows: () => reading.rows };
}

/** A sheet of notes may name the column too, but has no identifier below the name. */
function hasColumn({ head }: Sheet, name: string): boolean {
  return head.some((cells, index) => {
    const column = cells.findIndex((cell) => fold(cell) === fold(name));
    return column >= 0 && head.slice(index + 1).some((below) => /[\d@]/.test(below[column] ?? ''));
  });
}

/** The visible sheets that have any rows. */
async function readSheets(path: string): Promise<Sheet[]> {
  const unreadable = (cause?: unknown) =>
    new BulkError(
      `${path} is damaged, has no rows, or is not an .xlsx workbook. Save it again as .xlsx or as "CSV UTF-8".`,
      { cause },
    );
  const sheets: Sheet[] = [];
  try {
    await checkArchive(path);
    const reader = new WorkbookReader(path, { sharedStrings: 'cache', styles: 'cache' });
    // Every sheet is read to its end, since only then does the library remove its temporary copy.
    for await (const worksheet of reader) {
      // The library's own match misses the absolute paths that some programs write.
      const link = reader.workbookRels?.find(({ Target }) =>
        Target.endsWith(`/sheet${worksheet.sheetNo}.xml`),
      );
      const { name, state = 'visible' } =
        reader.model?.sheets?.find(({ rId }) => rId === link?.Id) ?? worksheet;
      const sheet = await readSheet(worksheet, name);
      if (sheet.head.length > 0 && state === 'visible') sheets.push(sheet);
    }
  } catch (error) {
    throw error instanceof BulkError || (error as NodeJS.ErrnoException).syscall ? error : unreadable(error);
  }
  if (sheets.length === 0) throw unreadable();
  return sheets;
}

/** The workbook's reader does not look at the archive's index, and would wait for ever on a file that is cut short. */
async function checkArchive(path: string): Promise<void> {
  let bytes = 0;
  for await (const { fileName, uncompressedSize } of (await openZip(path)).eachEntry()) {
    bytes += uncompressedSize;
    if (
      bytes > MAX_UNPACKED_BYTES ||
      (/sharedStrings/.test(fileName) && uncompressedSize > MAX_STRINGS_BYTES)
    ) {
      throw new BulkError(
        `${path} unpacks to over 2 GiB, or has over 256 MiB of text. Save it as "CSV UTF-8".`,
      );
    }
  }
}

async function readSheet(worksheet: WorksheetReader, name: string): Promise<Sheet> {
  const sheet: Sheet = { name, head: [], rows: new Spool() };
  let count = 0;
  const add = (row: TableRow) => {
    if (count++ < HEAD_ROWS) sheet.head.push(row.cells);
    sheet.rows.add(row);
  };
  for await (const source of worksheet) {
    if (source.number > MAX_SHEET_ROWS) throw new RangeError('A row is past the end of the sheet');
    const row: TableRow = { cells: [], chars: 0 };
    source.eachCell((cell, number) => readCell(cell, number - 1, row));
    if (row.cells.length === 0) continue;
    // A workbook leaves out its empty rows, and the output keeps each row at its number.
    while (count < source.number - 1) add({ cells: [], chars: 0 });
    add(row);
  }
  return sheet;
}

function readCell(cell: Cell, column: number, row: TableRow): void {
  const value = plainValue(cell.value);
  if (value === '') return;
  const given = typeof cell.numFmt === 'object' ? cell.numFmt.formatCode : cell.numFmt;
  const { text, format } =
    typeof value === 'number' ? numberCell(value, given) : { text: String(value), format: undefined };
  while (row.cells.length < column) row.cells.push('');
  row.cells.push(text);
  row.chars += text.length;
  if (typeof value !== 'string') (row.typed ??= []).push({ column, value, format });
}

/** A formula gives its last result, and a date its serial number. */
function plainValue(value: CellValue): string | number | boolean {
  if (value === null || value === undefined) return '';
  if (typeof value === 'string') return unescapeCharacters(value);
  // The library gives NaN for a formula whose result is an error.
  if (typeof value !== 'object') return Number.isNaN(value) ? '#VALUE!' : value;
  if (value instanceof Date) return plainValue(value.getTime() / DAY_MS + UNIX_EPOCH_SERIAL);
  if ('richText' in value) return plainValue(value.richText.map(({ text }) => text).join(''));
  if ('error' in value) return value.error;
  if ('formula' in value) return plainValue(value.result ?? `=${value.formula}`);
  return '';
}

/** A workbook writes a character that XML cannot hold as `_x000D_`. */
function unescapeCharacters(text: string): string {
  return text.replace(/_x([\da-f]{4})_/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}
