type Headers = Record<string, unknown>;

interface Parser {
  parse: (this: Parser, message: { headers?: Headers }) => object;
}

const rawHeaders = new WeakMap<object, Headers | undefined>();

/** Nest's parser reads every header as UTF-8, which makes different binary values equal, and drops the bytes. */
export function keepRawKafkaHeaders(parser: { prototype: object }): void {
  const prototype = parser.prototype as Parser;
  const { parse } = prototype;
  prototype.parse = function (message) {
    const parsed = parse.call(this, message);
    rawHeaders.set(parsed, message.headers);
    return parsed;
  };
}

/** The headers of a parsed message, as the broker delivered them. */
export function rawKafkaHeaders(parsed: object): Headers | undefined {
  return rawHeaders.get(parsed);
}
