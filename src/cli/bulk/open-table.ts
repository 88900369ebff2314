import { createReadStream, statSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { openCsv } from './csv-input.js';
import type { Table } from './table.js';
import { openTextFile } from './text-file.js';

export interface InputOptions {
  column: string;
  encoding?: string;
  sheet?: string;
}

const ZIP_SIGNATURE = '504b0304';
/** The container of an .xls, and of an .xlsx that has a password. */
const OLE_SIGNATURE = 'd0cf11e0';

/** Opens a text file or a workbook, by its first bytes, and finds the header that names `column`. */
export async function openTable(path: string, { column, encoding, sheet }: InputOptions): Promise<Table> {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found && path !== '-') throw new Error(`There is no such file as ${path}.`);
  if (!found?.isFile()) {
    throw new Error(
      `${path === '-' ? 'Standard input (-)' : path} is not a file. ` +
        'The job reads its input again to spend and to resume, so save it as one first.',
    );
  }
  const assertUnchanged = () => {
    const now = statSync(path, { throwIfNoEntry: false });
    if (now?.mtimeMs !== found.mtimeMs || now.size !== found.size)
      throw new Error(`${path} changed while the job ran. Run it again: no row is paid for twice.`);
  };
  const file = { path, assertUnchanged };
  const signature = (await buffer(createReadStream(path, { end: 3 }))).toString('hex');
  if (signature === OLE_SIGNATURE) {
    throw new Error(`${path} is an .xls workbook, or has a password. Save it as .xlsx, with none.`);
  }
  if (signature === ZIP_SIGNATURE)
    return (await import('./workbook-input.js')).openWorkbook(file, column, sheet);
  if (sheet !== undefined) throw new Error(`${path} is not a workbook, so leave out --sheet.`);
  return openCsv(await openTextFile(file, encoding), column);
}
