import { crc32 } from 'node:zlib';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { SaxesParser } from 'saxes';
import { openPromise as openZip, type Entry, type ZipFile } from 'yauzl';

export type Attributes = Record<string, string | undefined>;

/** Element names come without their prefix, which programs choose freely. */
export interface XmlVisitor {
  open(name: string, attributes: Attributes): void;
  text?(text: string): void;
  close?(name: string): void;
}

/** A zip archive of XML files, each read as a stream. Their names ignore letter case. */
export class XmlArchive {
  private constructor(
    readonly zip: ZipFile,
    private readonly entries: Map<string, Entry>,
  ) {}

  static async open(path: string): Promise<XmlArchive> {
    const zip = await openZip(path, { autoClose: false });
    const entries = new Map<string, Entry>();
    for await (const entry of zip.eachEntry()) entries.set(entry.fileName.toLowerCase(), entry);
    return new XmlArchive(zip, entries);
  }

  /** The unpacked size of one file, which is 0 if it is missing, or of all. */
  bytes(file?: string): number {
    const entries = file === undefined ? [...this.entries.values()] : [this.entries.get(file.toLowerCase())];
    return entries.reduce((sum, entry) => sum + (entry?.uncompressedSize ?? 0), 0);
  }

  async visit(file: string, visitor: XmlVisitor): Promise<void> {
    const entry = this.entries.get(file.toLowerCase());
    if (!entry) throw new Error(`The archive has no ${file}`);
    const parser = new SaxesParser({ position: false, xmlns: false });
    parser.on('opentag', ({ name, attributes }) => visitor.open(withoutPrefix(name), attributes));
    parser.on('closetag', ({ name }) => visitor.close?.(withoutPrefix(name)));
    for (const event of ['text', 'cdata'] as const) parser.on(event, (text) => visitor.text?.(text));
    let decoder: InstanceType<typeof TextDecoder> | undefined;
    let checksum = 0;
    for await (const bytes of await this.zip.openReadStreamPromise(entry)) {
      checksum = crc32(bytes as Buffer, checksum);
      // A workbook's XML is UTF-8, or UTF-16 with a byte-order mark.
      decoder ??= new TextDecoder(getBOMEncoding(bytes as Buffer) ?? 'utf-8', { fatal: true });
      parser.write(decoder.decode(bytes as Buffer, { stream: true }));
    }
    parser.close();
    // yauzl checks only the length, and a damaged byte can turn one digit into another.
    if (checksum !== entry.crc32) throw new Error(`${file} fails its checksum`);
  }
}

function withoutPrefix(name: string): string {
  return name.slice(name.indexOf(':') + 1);
}
