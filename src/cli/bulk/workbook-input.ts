import { findHeader, fold, HEAD_ROWS, listNames, quote, type Reading } from './header.js';
import { Spool } from './spool.js';
import { StringTable } from './string-table.js';
import type { Table, TableRow } from './table.js';
import { readFormats, readIndex, readStrings } from './workbook-parts.js';
import { SheetVisitor } from './workbook-sheet.js';
import { XmlArchive } from './xml-archive.js';

interface Sheet extends Reading {
  name: string;
  rows: Spool<TableRow>;
}

/** Says why a workbook is refused. Any other error of its parsing means that it is damaged. */
class WorkbookRefusal extends Error {}

const MAX_UNPACKED_BYTES = 2 * 1024 ** 3;
/** A workbook's table of strings is in memory while its sheets are read. */
const MAX_STRINGS_BYTES = 256 * 1024 ** 2;

/**
 * Reads the sheet that has the column. The workbook is parsed once, into a spool, so that its table of strings
 * is out of memory before the job runs.
 */
export async function openWorkbook(path: string, column: string, sheetName?: string): Promise<Table> {
  const sheets = await readSheets(path, sheetName);
  const { reading, header } = findHeader(path, sheets, column);
  const other = sheets.find((sheet) => sheet !== reading && hasColumn(sheet, column));
  if (other) {
    throw new Error(
      `The sheets ${quote(reading.name)} and ${quote(other.name)} of ${path} both have a column ${quote(column)}. ` +
        'Choose one with --sheet.',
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

/** The named sheet, or else the visible ones that have rows. */
async function readSheets(path: string, sheetName: string | undefined): Promise<Sheet[]> {
  const unreadable = (cause?: unknown) =>
    new Error(
      `${path} is damaged, has no rows, or is not an .xlsx workbook. Save it again as .xlsx or as "CSV UTF-8".`,
      { cause },
    );
  const sheets = await XmlArchive.open(path)
    .then((archive) => readArchive(archive, path, sheetName).finally(() => archive.close()))
    .catch((error: NodeJS.ErrnoException) => {
      throw error instanceof WorkbookRefusal || error.syscall ? error : unreadable(error);
    });
  if (sheets.length === 0) throw unreadable();
  return sheets;
}

async function readArchive(archive: XmlArchive, path: string, sheetName?: string): Promise<Sheet[]> {
  const tooLarge = () =>
    new WorkbookRefusal(
      `${path} unpacks to over 2 GiB, or has over 256 MiB of text. Save it as "CSV UTF-8".`,
    );
  if (archive.bytes() > MAX_UNPACKED_BYTES) throw tooLarge();
  const { sheets: all, stringsFile, stylesFile, date1904 } = await readIndex(archive);
  const wanted = sheetName?.trim().toLowerCase();
  const chosen = all.filter(({ name, visible }) =>
    wanted === undefined ? visible : name.trim().toLowerCase() === wanted,
  );
  if (wanted !== undefined && chosen.length === 0) {
    throw new WorkbookRefusal(
      `${path} has no sheet ${quote(sheetName)}. It has ${listNames(all.map(({ name }) => name))}.`,
    );
  }
  if (stringsFile && archive.bytes(stringsFile) > MAX_STRINGS_BYTES) throw tooLarge();
  const lookups = {
    strings: stringsFile ? await readStrings(archive, stringsFile) : new StringTable(),
    formats: stylesFile ? await readFormats(archive, stylesFile) : [],
    date1904,
  };

  const sheets: Sheet[] = [];
  for (const { name, file } of chosen) {
    const sheet: Sheet = { name, head: [], rows: new Spool() };
    const add = (row: TableRow) => {
      if (sheet.head.length < HEAD_ROWS) sheet.head.push(row.cells);
      sheet.rows.add(row);
    };
    await archive.visit(file, new SheetVisitor(lookups, add));
    if (sheet.head.length > 0 || wanted !== undefined) sheets.push(sheet);
  }
  return sheets;
}
