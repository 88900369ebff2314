/** A statement or a part of one. `sql` writes its values as literals. `new Sql(text)` escapes nothing. */
export class Sql {
  constructor(readonly text: string) {}
}

export type SqlValue = Sql | Buffer | string | number | bigint | boolean | null | readonly SqlValue[];

/**
 * Text and bytes are written in hexadecimal, which means the same under every character set and
 * SQL mode. An array becomes a comma-separated list.
 */
function literal(value: SqlValue): string {
  if (value instanceof Sql) return value.text;
  if (Buffer.isBuffer(value)) return `X'${value.toString('hex')}'`;
  if (typeof value === 'string') return literal(Buffer.from(value));
  if (typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (typeof value === 'number' && Number.isSafeInteger(value)) return String(value);
  if (value === null) return 'NULL';
  if (Array.isArray(value)) return value.map(literal).join(',');
  throw new TypeError(`Cannot write a value of type ${typeof value} into a statement`);
}

export function sql(parts: TemplateStringsArray, ...values: SqlValue[]): Sql {
  let text = parts[0]!;
  for (let i = 0; i < values.length; i++) text += literal(values[i]!) + parts[i + 1]!;
  return new Sql(text);
}

export function identifier(name: string): Sql {
  return new Sql(`\`${name.replaceAll('`', '``')}\``);
}

export function joined(parts: readonly Sql[], separator: ' ' | ' OR ' | ';'): Sql {
  return new Sql(parts.map((part) => part.text).join(separator));
}

/** One value for each row of a batched UPDATE, chosen by `column`. The statement must match no other row. */
export function caseOf<T>(
  column: Sql,
  items: readonly T[],
  when: (item: T) => SqlValue,
  then: (item: T) => SqlValue,
): Sql {
  const values = items.map((item) => literal(then(item)));
  if (values.every((value) => value === values[0])) return new Sql(values[0]!);
  const branches = items.map((item, index) => `WHEN ${literal(when(item))} THEN ${values[index]}`);
  return new Sql(`CASE ${column.text} ${branches.join(' ')} END`);
}

/**
 * Matches rows by a two-column key. MySQL and MariaDB both turn this form into index ranges in every
 * kind of statement, which is not true of `(a, b) IN (...)`.
 */
export function matchPairs<T>(
  [first, second]: readonly [Sql, Sql],
  items: readonly T[],
  pairOf: (item: T) => readonly [SqlValue, SqlValue],
): Sql {
  const groups = new Map<string, SqlValue[]>();
  for (const item of items) {
    const [head, tail] = pairOf(item);
    const text = literal(head);
    const group = groups.get(text);
    if (group) group.push(tail);
    else groups.set(text, [tail]);
  }
  const ranges = Array.from(
    groups,
    ([head, tails]) => sql`${first}=${new Sql(head)} AND ${second} IN (${tails})`,
  );
  return sql`(${joined(ranges, ' OR ')})`;
}

/**
 * A statement that fails if the condition holds, which stops the rest of a multi-statement query. It fails by an
 * integer overflow, because SIGNAL cannot be conditional outside a stored program.
 */
export function failIf(condition: Sql): Sql {
  return sql`SET @onceover=~0+(${condition})`;
}

/** Fails unless the statement before it matched this many rows. */
export function assertMatched(rows: number): Sql {
  return failIf(sql`ROW_COUNT()<>${rows}`);
}

/** How far apart the clocks of a cluster's nodes may be. */
export const MAX_SKEW_MS = 5000;

/** Every deadline is on the database's clock, so that instances need not agree on the time. */
export const NOW = sql`UTC_TIMESTAMP(3)`;

export function fromNow(ms: number): Sql {
  return sql`${NOW}+INTERVAL ${Math.round(ms) * 1000} MICROSECOND`;
}

/** A DATETIME as milliseconds since 1970, whatever time zone the driver is set to. */
export function epochMs(datetime: Sql): Sql {
  return sql`TIMESTAMPDIFF(MICROSECOND,'1970-01-01',${datetime}) DIV 1000`;
}

/** The reverse of `epochMs`, for a time that the server works out. */
export function fromEpochMs(ms: Sql): Sql {
  return sql`TIMESTAMP'1970-01-01 00:00:00'+INTERVAL (${ms})*1000 MICROSECOND`;
}

/** The reverse of `epochMs`. */
export function datetime(ms: number): Sql {
  return new Sql(`'${new Date(ms).toISOString().slice(0, -1).replace('T', ' ')}'`);
}
