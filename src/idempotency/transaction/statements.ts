export type StatementKind = 'read' | 'write' | 'begin' | 'commit' | 'rollback' | 'implicit commit';

/** Spaces, brackets, and comments that MySQL does not run. */
const OPENING = /^(?:[\s(]+|\/\*(?!M?!)[^]*?\*\/|(?:--\s|#).*)*/;

const KINDS: [StatementKind, RegExp][] = [
  ['read', /^SELECT\b/i],
  ['write', /^(INSERT|UPDATE|DELETE|(CREATE|DROP)\s+TEMPORARY|ROLLBACK\s+(WORK\s+)?TO)\b/i],
  ['begin', /^(START\s+TRANSACTION|BEGIN(\s+WORK)?)[\s;]*$/i],
  ['commit', /^COMMIT(\s+WORK)?[\s;]*$/i],
  ['rollback', /^ROLLBACK(\s+WORK)?[\s;]*$/i],
  [
    'implicit commit',
    /^(ALTER|CREATE|DROP|RENAME|TRUNCATE|LOCK|ANALYZE|OPTIMIZE|FLUSH|GRANT|REVOKE|START|COMMIT|ROLLBACK|SET\s+(SESSION\s+|@@(SESSION\.)?)?autocommit)\b/i,
  ],
];

/** What a statement does to the transaction around it. One that is not known counts as a write. */
export function kindOf(statement: string): StatementKind {
  const text = statement.slice(OPENING.exec(statement)![0].length);
  return KINDS.find(([, pattern]) => pattern.test(text))?.[0] ?? 'write';
}

export const isLockingRead = (statement: string) =>
  /\b(FOR\s+(UPDATE|SHARE)|LOCK\s+IN\s+SHARE)\b/i.test(statement);

/** Unlike a procedure or several statements, it leaves nothing behind when it fails. */
export function isAtomicWrite(statement: string): boolean {
  return (
    /^\s*(INSERT|UPDATE|DELETE|REPLACE)\b/i.test(statement) && !statement.trimEnd().slice(0, -1).includes(';')
  );
}
