import { isAnyArrayBuffer, isDate, isMap, isRegExp, isSet } from 'node:util/types';
import { sha256 } from '../../shared/encryption/sha256.js';
import { IdempotencyError } from '../errors.js';
import { mayHideState } from './plain-data.js';

const MAX_DEPTH = 200;
const NEEDS_ESCAPE = /[^ !#-[\]-\ud7ff]/;

function refuse(reason: string): never {
  throw new IdempotencyError(
    'idempotency_payload_unsupported',
    `The payload cannot be fingerprinted: ${reason}.`,
  );
}

/**
 * JSON with sorted members, and with distinct forms for what JSON would merge. Stored fingerprints
 * depend on every byte of it: it can gain forms, but none may change.
 */
function canonical(value: unknown, depth: number): string {
  switch (typeof value) {
    case 'string':
      return quoted(value);
    case 'number':
    case 'boolean':
    case 'undefined':
      return String(value);
    case 'bigint':
      return `${value}n`;
    case 'object':
      if (depth > MAX_DEPTH) refuse(`it is nested more than ${MAX_DEPTH} levels deep`);
      return value === null ? 'null' : canonicalObject(value, depth + 1);
    default:
      return refuse(`it holds a ${typeof value}`);
  }
}

/** `join` gives a flat string. `+=` would build a rope, which costs the garbage collector more. */
function canonicalObject(value: object, depth: number): string {
  if (Array.isArray(value)) {
    const parts = ['['];
    for (const item of value) parts.push(canonical(item, depth), ',');
    parts.push(']');
    return parts.join('');
  }
  const members = value as Record<string, unknown>;
  if (Object.getPrototypeOf(value) !== Object.prototype || typeof members.toJSON === 'function') {
    const special = canonicalInstance(members, depth);
    if (special !== undefined) return special;
  }
  const parts = ['{'];
  for (const name of Object.keys(members).sort()) {
    if (members[name] !== undefined) parts.push(quoted(name), ':', canonical(members[name], depth), ',');
  }
  parts.push('}');
  return parts.join('');
}

function quoted(text: string): string {
  return NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;
}

/** Objects whose content is not in their members. */
function canonicalInstance(value: Record<string, unknown>, depth: number): string | undefined {
  const sorted = (items: Iterable<unknown>) =>
    Array.from(items, (item) => canonical(item, depth))
      .sort()
      .join();
  if (ArrayBuffer.isView(value)) {
    return `bytes(${sha256(new Uint8Array(value.buffer, value.byteOffset, value.byteLength)).toString('hex')})`;
  }
  if (isAnyArrayBuffer(value)) return canonical(new Uint8Array(value), depth);
  if (isDate(value)) return canonical(value.toJSON(), depth);
  if (isMap(value)) return `map(${sorted(value)})`;
  if (isSet(value)) return `set(${sorted(value)})`;
  if (isRegExp(value)) return `regexp(${JSON.stringify(String(value))})`;
  if (typeof value.toJSON === 'function') return canonical((value.toJSON as () => unknown)(), depth);
  if (Symbol.asyncIterator in value) refuse('it holds a stream');
  if (typeof value.then === 'function') refuse('it holds a promise');
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  if (tag !== 'Object') refuse(`it holds a ${tag}`);
  // Two instances that differ only in what is hidden would look alike.
  return mayHideState(value)
    ? refuse('it holds an instance that may have private fields or getters, and no toJSON')
    : undefined;
}

/** Equal for payloads that differ only in the order of their members. */
export function fingerprint(payload: unknown): Buffer {
  return sha256(canonical(payload, 0));
}
