const PAGE_STRINGS = 1024;

/** A long list of strings, packed as UTF-8. An array would take several times the memory. */
export class StringTable {
  private readonly pages: { bytes: Buffer; ends: Uint32Array }[] = [];
  private unpacked: string[] = [];

  add(text: string): void {
    if (this.unpacked.push(text) < PAGE_STRINGS) return;
    let end = 0;
    const ends = Uint32Array.from(this.unpacked, (each) => (end += Buffer.byteLength(each)));
    this.pages.push({ bytes: Buffer.from(this.unpacked.join('')), ends });
    this.unpacked = [];
  }

  get(index: number): string | undefined {
    if (!Number.isInteger(index)) return undefined;
    const page = this.pages[Math.floor(index / PAGE_STRINGS)];
    if (!page) return this.unpacked[index - this.pages.length * PAGE_STRINGS];
    const place = index % PAGE_STRINGS;
    return page.bytes.toString('utf8', page.ends[place - 1] ?? 0, page.ends[place]);
  }
}
