import { posix } from 'node:path';
import { StringTable } from './string-table.js';
import type { XmlArchive, XmlVisitor } from './xml-archive.js';

/** Where a workbook keeps what. The names are those of ECMA-376, part 1, chapter 18. */
export interface WorkbookIndex {
  visibleSheets: { name: string; file: string }[];
  stringsFile: string | undefined;
  stylesFile: string | undefined;
  /** Dates count from 1904, as in old workbooks from a Mac. */
  date1904: boolean;
}

/** The formats that a workbook names by number alone. Its dates follow the reader's locale, so ours are ISO. */
const BUILT_IN_FORMATS: [ids: number[], format: string][] = [
  [[1], '0'],
  [[2], '0.00'],
  [[3, 5, 6, 37, 38, 41, 42], '#,##0'],
  [[4, 7, 8, 39, 40, 43, 44], '#,##0.00'],
  [[9], '0%'],
  [[10], '0.00%'],
  [[11, 48], '0.00E+00'],
  [[14, 15, 16, 17, 27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58], 'yyyy-mm-dd'],
  [[18, 19, 20, 21, 32, 33, 45, 47], 'hh:mm:ss'],
  [[22], 'yyyy-mm-dd hh:mm:ss'],
  [[46], '[h]:mm:ss'],
];

export async function readIndex(archive: XmlArchive): Promise<WorkbookIndex> {
  const workbook = (await readLinks(archive, '')).find(({ type }) => type === 'officeDocument')?.file ?? '';
  const links = await readLinks(archive, workbook);
  const index: WorkbookIndex = {
    visibleSheets: [],
    stringsFile: links.find(({ type }) => type === 'sharedStrings')?.file,
    stylesFile: links.find(({ type }) => type === 'styles')?.file,
    date1904: false,
  };
  await archive.visit(workbook, {
    open(element, { name = '', state = 'visible', date1904, ...others }) {
      if (element === 'workbookPr') index.date1904 ||= date1904 === '1' || date1904 === 'true';
      if (element !== 'sheet' || state !== 'visible') return;
      const linkId = Object.entries(others).find(([key]) => key.endsWith(':id'))?.[1];
      const link = links.find(({ id }) => id === linkId);
      if (link?.type === 'worksheet') index.visibleSheets.push({ name, file: link.file });
    },
  });
  return index;
}

async function readLinks(archive: XmlArchive, from: string) {
  const { dir, base } = posix.parse(from);
  const links: { id: string | undefined; type: string; file: string }[] = [];
  await archive.visit(posix.join(dir, '_rels', `${base}.rels`), {
    open(element, { Id: id, Type = '', Target = '' }) {
      if (element !== 'Relationship') return;
      links.push({ id, type: posix.basename(Type), file: posix.resolve('/', dir, Target).slice(1) });
    },
  });
  return links;
}

/** The number format of each style. */
export async function readFormats(archive: XmlArchive, file: string): Promise<(string | undefined)[]> {
  const byId = new Map(BUILT_IN_FORMATS.flatMap(([ids, format]) => ids.map((id) => [id, format] as const)));
  const formats: (string | undefined)[] = [];
  let list = '';
  await archive.visit(file, {
    open(element, { numFmtId, formatCode }) {
      if (/^(numFmts|cellStyleXfs|cellXfs|dxfs)$/.test(element)) list = element;
      if (list === 'numFmts' && formatCode) byId.set(Number(numFmtId), formatCode);
      if (list === 'cellXfs' && element === 'xf') formats.push(byId.get(Number(numFmtId)));
    },
  });
  return formats;
}

export async function readStrings(archive: XmlArchive, file: string): Promise<StringTable> {
  const strings = new StringTable();
  const content = new CellContent();
  await archive.visit(file, {
    open: (element) => content.open(element),
    text: (text) => content.text(text),
    close(element) {
      content.close(element);
      if (element === 'si') strings.add(content.take().value ?? '');
    },
  });
  return strings;
}

/** Gathers what a cell or a shared string holds: its value, which may come in runs, and its formula. */
export class CellContent implements XmlVisitor {
  private found: { value?: string; formula?: string } = {};
  private field: 'value' | 'formula' | undefined;
  /** A phonetic guide is shown above the text, and is no part of it. */
  private inGuide = false;

  open(element: string): void {
    if (element === 'rPh') this.inGuide = true;
    else if (element === 'f') this.field = 'formula';
    else if (element === 'v' || (element === 't' && !this.inGuide)) this.field = 'value';
    if (this.field) this.found[this.field] ??= '';
  }

  text(text: string): void {
    if (this.field) this.found[this.field] += text;
  }

  close(element: string): void {
    if (element === 'rPh') this.inGuide = false;
    this.field = undefined;
  }

  take(): { value?: string; formula?: string } {
    const { found } = this;
    this.found = {};
    return found;
  }
}
