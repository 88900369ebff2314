// Classifies the app's statements by lists of what is known to be safe. Any other statement is assumed to read, write,
// lock and perhaps end the transaction.
import { ISOLATIONS, type Isolation } from '../options.js';

/** One of the statements with which TypeORM, or an app, begins and ends a transaction. */
export type Control =
  { action: 'begin' | 'commit' | 'rollback'; isNested: boolean } | { action: 'choose'; isolation: Isolation };

export interface Statement {
  /** It may read rows from a snapshot. */
  reads: boolean;
  locks: boolean;
  writes: boolean;
  /** It uses or changes something of its connection, such as a variable or a named lock. */
  usesSession: boolean;
  /** It may end the transaction, so MySQL must be asked afterwards. */
  isUnknown?: boolean;
  mayCallRoutine?: boolean;
  /** The name in a `SAVEPOINT` or `ROLLBACK TO` statement, in lower case. */
  sets?: string;
  rollsBackTo?: string;
}

const CONTROL =
  /^\s*(?:(?<begin>START\s+TRANSACTION|BEGIN|SAVEPOINT typeorm_\d+)|(?<commit>COMMIT|RELEASE SAVEPOINT typeorm_\d+)|ROLLBACK(?: TO SAVEPOINT typeorm_\d+)?|SET TRANSACTION ISOLATION LEVEL (?<level>\w+ ?\w*))(?:\s+WORK)?[\s;]*$/i;

/** Spaces, brackets, and comments that MySQL does not run. */
const OPENING = /^(?:[\s(]+|\/\*(?!M?!)[^]*?\*\/|(?:--\s|#).*)*/;

// Triggers and functions may not commit, so no single statement of these kinds can end a transaction.
const QUERY = /^(SELECT|WITH|DO|SHOW|SET\s+@(?!@)(?![^]*autocommit))\b/i;
const WRITE =
  /^(?:(?:INSERT|UPDATE|DELETE|REPLACE|RELEASE\s+SAVEPOINT)\b|SAVEPOINT\s+`?([^\s`;]+)|ROLLBACK\s+(?:WORK\s+)?TO\s+(?:SAVEPOINT\s+)?`?([^\s`;]+))/i;

const COMMITS =
  /^(ALTER|(CREATE|DROP)(?!\s+(OR\s+REPLACE\s+)?TEMPORARY|\s+PREPARE)|RENAME|TRUNCATE|LOCK|BEGIN|START|COMMIT|ROLLBACK)\b/i;
const LOCKS = /\b(FOR\s+(UPDATE|SHARE)|LOCK\s+IN\s+SHARE|GET_LOCK)\b/i;
const SESSION = /(?<![\w%'".])@|\b(LAST_INSERT_ID|ROW_COUNT|FOUND_ROWS|SQL_CALC_FOUND_ROWS|\w+_LOCKS?\s*\()/i;

/** The keywords and built-in functions that stand before a bracket. Any other name may be a stored function, which can write. */
const BUILT_IN = new Set(
  `abs acos adddate addtime aes_decrypt aes_encrypt against all and any any_value as ascii asin atan atan2 avg between
  bin_to_uuid binary bit_and bit_count bit_or by case cast ceil ceiling char char_length coalesce concat concat_ws conv
  convert convert_tz cos count crc32 cume_dist curdate current_date current_timestamp curtime database date date_add
  date_format date_sub datediff datetime day dayname dayofmonth dayofweek dayofyear decimal degrees dense_rank distinct
  div do else elt exists exp extract field find_in_set first_value floor format found_rows from from_base64 from_unixtime
  get_lock greatest group_concat having hex hour if ifnull in index inet_aton inet_ntoa inet6_aton inet6_ntoa instr
  interval is_free_lock is_used_lock isnull join lag last_day last_insert_id last_value lateral lcase lead least left length
  like ln locate log log10 lower lpad ltrim makedate match max max_execution_time md5 mid min minute mod month monthname not now ntile nullif
  of on or over partition percent_rank pi point position pow power quarter radians rand rank regexp regexp_instr
  regexp_like regexp_replace regexp_substr release_all_locks release_lock repeat replace reverse right round row row_count
  row_number rpad rtrim sec_to_time second select sha1 sha2 sign sin sleep soundex sqrt std stddev str_to_date strcmp
  subdate substr substring substring_index subtime sum sysdate tan then time time_format time_to_sec timediff timestamp
  timestampadd timestampdiff to_base64 to_days trim truncate ucase unhex union unix_timestamp upper using utc_date
  utc_timestamp uuid uuid_to_bin variance week weekday weekofyear when where xor year yearweek`.split(/\s+/),
);
const BEFORE_BRACKET = /(?<![\w$`.\u0080-\uffff])([\w$`.\u0080-\uffff]+|\*\/)\s*\(/g;

function mayCallStoredFunction(text: string): boolean {
  for (const [, name] of text.matchAll(BEFORE_BRACKET))
    if (!BUILT_IN.has(name!.toLowerCase()) && !/^(json|st)_\w+$/i.test(name!)) return true;
  return false;
}

const withoutOpening = (text: string) => text.slice(OPENING.exec(text)![0].length);

export function controlOf(text: string): Control | undefined {
  const groups = CONTROL.exec(text)?.groups;
  if (!groups) return undefined;
  if (groups.level) {
    const isolation = ISOLATIONS.find((name) => name === groups.level!.trim().toUpperCase());
    return isolation && { action: 'choose', isolation };
  }
  const action = groups.begin ? 'begin' : groups.commit ? 'commit' : 'rollback';
  return { action, isNested: text.includes('typeorm_') };
}

/** `mayBeSeveral` says that the connection takes several statements in one text. */
export function describeStatement(whole: string, mayBeSeveral: boolean): Statement {
  const text = withoutOpening(whole);
  const usesSession = SESSION.test(text);
  if (!mayBeSeveral || !/;\s*\S/.test(text)) {
    const write = WRITE.exec(text);
    if (write) {
      const [sets, rollsBackTo] = [write[1]?.toLowerCase(), write[2]?.toLowerCase()];
      return { reads: false, locks: true, writes: true, usesSession, sets, rollsBackTo };
    }
    if (QUERY.test(text)) {
      const writes = mayCallStoredFunction(text) || /^WITH[^]*\b((?<!FOR\s+)UPDATE|DELETE)\b/i.test(text);
      const locks = writes || LOCKS.test(text);
      return { reads: writes || !locks, locks, writes, usesSession, mayCallRoutine: writes };
    }
  }
  return { reads: true, locks: true, writes: true, usesSession: true, mayCallRoutine: true, isUnknown: true };
}

/** These are refused before they are sent, so their key does not become unknown. Others are checked afterwards. */
export function isSureToCommit(text: string): boolean {
  return COMMITS.test(withoutOpening(text));
}

/** Whether the statement sets a variable, or anything else that later statements on its connection depend on. */
export function changesSession(text: string): boolean {
  return /^(SET(?!\s+(TRANSACTION|STATEMENT))|USE)\b|^CALL[^]*@|:=|\bINTO\s+@/i.test(withoutOpening(text));
}
