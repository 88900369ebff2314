import type { StepValues } from './step-value.js';
import { fromStoredError, isError, toStoredError, type StoredError } from './stored-error.js';

/**
 * What is saved under a step's name, as JSON: the encoded result, or one of these. The last entry counts.
 *
 * - `['failure', error, className?]`: the step threw, and the handler went on to another step.
 * - `['unsaved', message]`: the step ran, but its result could not be saved.
 * - An `OrderEntry`.
 * - `['inside', names]`: a recoverable call was made inside these steps.
 * - `['forgotten']`: version 0.2 took a failure back, so the step may run again.
 */
export type StepEntry = unknown;

/**
 * The order in which the handler got the entries of steps that overlapped. `parent` is the step around them, and
 * `alone` has the entries of the steps that ran alone before them.
 */
export type OrderEntry = [
  tag: 'order',
  ended: string[],
  parent: string,
  overlapped: string[],
  alone: string[],
];

const TAGS = ['failure', 'unsaved', 'order', 'inside', 'forgotten'] as const;

/** The classes of the step errors that this process has seen. A name that two classes share maps to null. */
const errorClasses = new Map<string, object | null>();

export function kindOfEntry(entry: StepEntry): 'result' | (typeof TAGS)[number] {
  return TAGS.find((tag) => Array.isArray(entry) && entry[0] === tag) ?? 'result';
}

export function failureEntry(values: StepValues, error: unknown): StepEntry {
  try {
    if (!isError(error) || values.isRegistered(error)) return ['failure', values.encode(error)];
    const { name } = error.constructor;
    const prototype = Object.getPrototypeOf(error) as object;
    errorClasses.set(name, errorClasses.has(name) && errorClasses.get(name) !== prototype ? null : prototype);
    return ['failure', values.encode(withStatus(error)), name];
  } catch {
    return failureEntry(values, new Error(isError(error) ? error.message : 'The step failed'));
  }
}

/** Handlers branch on the status of an HTTP client's error. The rest of its response is not kept. */
function withStatus(error: Error): StoredError {
  const stored = toStoredError(error);
  const { status, statusCode } = Object((error as { response?: unknown }).response) as Record<
    string,
    unknown
  >;
  if (!stored.http && (status ?? statusCode) !== undefined) stored.members.response = { status, statusCode };
  return stored;
}

/** The error to throw for a `failure` or an `unsaved` entry. */
export function errorOfEntry(values: StepValues, entry: StepEntry): unknown {
  const [tag, part, className] = entry as [string, unknown, string?];
  if (tag === 'unsaved') return new Error(part as string);
  if (className === undefined) return values.decode(part);
  const error = fromStoredError(values.decode(part) as StoredError);
  const prototype = errorClasses.get(className);
  return prototype ? Object.setPrototypeOf(error, prototype) : error;
}
