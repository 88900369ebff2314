import {
  validateHeaderName,
  validateHeaderValue,
  type OutgoingHttpHeader,
  type OutgoingHttpHeaders,
  type ServerResponse,
} from 'node:http';

export interface Outgoing {
  status: number;
  headers: OutgoingHttpHeaders;
  body: Buffer;
}

type Callback = () => void;
type Method = (this: ServerResponse, ...args: unknown[]) => unknown;
type Methods = Record<'writeHead' | 'flushHeaders' | 'write' | 'end', Method>;
type Patched = ServerResponse & { [HOLD]: HeldResponse };

const HOLD = Symbol('held response');

/** Frameworks read these flags before they send an error, so the flags must count what is held as already sent. */
const HELD_FLAGS = {
  headersSent: flag('headersSent', (hold) => hold.head !== undefined),
  writableEnded: flag('writableEnded', (hold) => hold.ended),
};

function flag(name: string, isSet: (hold: HeldResponse) => boolean): PropertyDescriptor {
  return {
    configurable: true,
    get(this: Patched): unknown {
      const hold = this[HOLD];
      return (!hold.passing && isSet(hold)) || Reflect.get(Object.getPrototypeOf(this) as object, name, this);
    },
  };
}

function intercept(name: keyof Methods, held: (hold: HeldResponse, args: unknown[]) => unknown): Method {
  return function (...args) {
    const hold = (this as Patched)[HOLD];
    return hold.passing ? hold.original[name].apply(this, args) : held(hold, args);
  };
}

/**
 * Keeps a response off the wire until it has been recorded. Only the raw response sees what is really
 * sent, after serializers, filters and `@Res()`, on every platform.
 */
export class HeldResponse {
  // All responses share these. V8 allocates a closure that is assigned to a property in the old generation, where it
  // would keep its whole request in memory until a full garbage collection.
  private static readonly METHODS: Methods = {
    writeHead: intercept('writeHead', (hold, args) => hold.writeHead(args)),
    flushHeaders: intercept('flushHeaders', (hold) => void hold.writeHead([hold.raw.statusCode])),
    write: intercept('write', (hold, args) => hold.write(args)),
    end: intercept('end', (hold, args) => hold.end(args)),
  };

  head?: Omit<Outgoing, 'body'>;
  ended = false;
  passing = false;
  ready = false;
  private replaced = false;
  private chunks: Buffer[] = [];
  private bytes = 0;
  private endCallback?: Callback;
  readonly original: Methods;

  /** `onReady` is called once: at the end, or with `whole` false when the body has outgrown `limitBytes`. */
  constructor(
    private readonly raw: ServerResponse,
    private readonly limitBytes: number,
    private readonly onReady: (response: Outgoing, whole: boolean) => void,
  ) {
    const { writeHead, flushHeaders, write, end } = raw as unknown as Methods;
    // An outer interceptor that retries can cause a second hold on one response. The newer hold replaces the
    // older.
    const earlier = (raw as Partial<Patched>)[HOLD];
    this.original = earlier?.original ?? { writeHead, flushHeaders, write, end };
    (raw as Patched)[HOLD] = this;
    if (earlier) return;
    Object.assign(raw, HeldResponse.METHODS);
    Object.defineProperties(raw, HELD_FLAGS);
  }

  /** Sends `response` in place of what was held. Anything that is written later is dropped. */
  replace({ status, headers, body }: Outgoing): void {
    this.replaced = true;
    this.chunks = [];
    this.sendHead(status, headers);
    this.original.end.call(this.raw, body, this.endCallback);
    // A stream that is still being piped would otherwise write after the end.
    if (!this.ended) this.passing = false;
  }

  /** Sends the body that was held, and lets the rest through. */
  release(status = this.head!.status, headers = this.head!.headers): void {
    const { raw, original } = this;
    const body = Buffer.concat(this.chunks);
    this.chunks = [];
    this.sendHead(status, headers);
    if (this.ended) original.end.call(raw, body, this.endCallback);
    else if (original.write.call(raw, body)) raw.emit('drain');
  }

  /**
   * Treats `response` as the app's, for an app that will not finish its own. Anything that is written later is
   * dropped.
   */
  supply({ status, headers, body }: Outgoing, whole: boolean): void {
    if (this.ready) return;
    this.head = { status, headers };
    this.chunks = [];
    this.ready = this.replaced = this.ended = true;
    this.onReady({ status, headers, body }, whole);
  }

  private sendHead(status: number, headers: OutgoingHttpHeaders): void {
    const { raw } = this;
    this.passing = true;
    const names = raw.getHeaderNames();
    let changed = headers;
    if (names.length > 0) {
      for (const name of names) if (headers[name] === undefined) raw.removeHeader(name);
      changed = {};
      for (const name in headers) if (raw.getHeader(name) !== headers[name]) changed[name] = headers[name];
    }
    if (status !== this.head?.status) raw.statusMessage = '';
    this.original.writeHead.call(raw, status, changed);
  }

  private writeHead([status, second, third]: unknown[]): ServerResponse {
    if (this.head) return this.raw;
    if (typeof second === 'string') this.raw.statusMessage = second;
    const given = (typeof second === 'string' ? third : (second ?? third)) as
      OutgoingHttpHeaders | unknown[] | undefined;
    const headers: OutgoingHttpHeaders = { ...this.raw.getHeaders() };
    if (Array.isArray(given)) Object.assign(headers, fromList(given));
    else for (const name in given) if (given[name] !== undefined) headers[name.toLowerCase()] = given[name];
    this.head = { status: (this.raw.statusCode = Number(status)), headers };
    return this.raw;
  }

  private write(args: unknown[]): boolean {
    const callback = this.take(args);
    if (callback) process.nextTick(callback);
    if (this.bytes > this.limitBytes) this.becomeReady();
    return !this.ready || this.replaced;
  }

  private end(args: unknown[]): ServerResponse {
    if (this.ended) return this.raw;
    this.endCallback = this.take(args);
    this.ended = true;
    this.becomeReady();
    return this.raw;
  }

  /** Keeps the chunk of a `write` or an `end`, and returns its callback. */
  private take(args: unknown[]): Callback | undefined {
    const [chunk, encoding] = args;
    if (
      !this.ended &&
      !this.replaced &&
      chunk !== undefined &&
      chunk !== null &&
      typeof chunk !== 'function'
    ) {
      // Bytes are copied too: the writer may reuse its buffer once its callback has run.
      const bytes =
        typeof chunk === 'string'
          ? Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8')
          : Buffer.copyBytesFrom(chunk as Uint8Array);
      this.chunks.push(bytes);
      this.bytes += bytes.length;
    }
    this.writeHead([this.raw.statusCode]);
    return args.find((arg) => typeof arg === 'function') as Callback | undefined;
  }

  private becomeReady(): void {
    if (this.ready) return;
    this.ready = true;
    const body = this.chunks.length === 1 ? this.chunks[0]! : Buffer.concat(this.chunks);
    this.onReady({ status: this.head!.status, headers: this.head!.headers, body }, this.ended);
  }
}

/** Why Node would refuse to send this, if it would. Its own check comes only after the record is stored. */
export function faultIn({ status, headers }: Outgoing): string | undefined {
  if (!(Number.isInteger(status) && status >= 100 && status <= 999)) return 'had an invalid status';
  for (const name in headers) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, headers[name] as string);
    } catch {
      return `had an invalid ${name} header`;
    }
  }
  return undefined;
}

/** `writeHead` also takes names and values in turn, or in pairs. */
function fromList(list: unknown[]): OutgoingHttpHeaders {
  const flat = (Array.isArray(list[0]) ? list.flat() : list) as OutgoingHttpHeader[];
  const headers: Record<string, string | string[]> = {};
  for (let i = 0; i < flat.length; i += 2) {
    const name = String(flat[i]).toLowerCase();
    const values = [headers[name] ?? [], flat[i + 1] ?? []].flat().map(String);
    headers[name] = values.length === 1 ? values[0]! : values;
  }
  return headers;
}
