import { isUtf8 } from 'node:buffer';
import { inspect } from 'node:util';
import type { DeferredCall, KeyDetails, KeyState } from '../index.js';
import { printable, table } from './output.js';

const MEANINGS: Record<KeyState, string> = {
  running: 'an attempt holds the lease',
  resumable: 'the last attempt failed or died, and a retry goes on from its steps',
  recovered: 'its recoverable work has been done without the caller, and a retry gets the result',
  abandoned: 'it is unfinished and nobody has come back; a retry goes on from its steps',
  unknown: 'the handler was cut off and may have acted; retries are refused until it is settled',
  completed: 'a retry gets the stored response',
};

type ExecutionSummary = ReturnType<typeof summaryOf>;

/** A key without its response or the results of its steps. */
export function summaryOf(details: KeyDetails) {
  const { key } = details;
  return {
    scope: details.scope,
    key: typeof key === 'string' ? key : null,
    key_hex: Buffer.from(key).toString('hex'),
    state: details.state,
    status: details.response?.status ?? null,
    execution_id: details.executionId,
    attempts: details.attempts,
    handler: details.handler ?? null,
    instance: details.instance ?? null,
    label: details.label ?? null,
    created_at: details.createdAt.toISOString(),
    ended_at: details.endedAt?.toISOString() ?? null,
    expires_at: details.expiresAt.toISOString(),
    saved_steps: [...details.steps.keys()],
    unreadable: details.unreadable,
  };
}

export function viewOf(details: KeyDetails) {
  const { steps, response } = details;
  return {
    ...summaryOf(details),
    // A result may hold what JSON cannot, such as a bigint or a Map.
    steps: [...steps].map(([name, result]) => ({
      name,
      result: inspect(result, { depth: null, breakLength: Infinity, compact: true }),
    })),
    response: response ? responseViewOf(response) : null,
  };
}

function responseViewOf({ status, headers, body, omitted }: NonNullable<KeyDetails['response']>) {
  const encoding = isUtf8(body) ? 'utf8' : 'base64';
  return { status, headers, body: body.toString(encoding), encoding, omitted: omitted ?? null };
}

/** The key as the other commands take it: in hexadecimal if it could not be copied from a terminal as it is. */
function keyArgument({ key, key_hex }: ExecutionSummary): string {
  const isPlain = key !== null && key === printable(key.trim()) && !key.startsWith('-');
  return isPlain ? key : `--hex ${key_hex}`;
}

export function describeList(executions: ExecutionSummary[]): string[] {
  return table(
    ['Scope', 'Key', 'State', 'First used', 'Handler', 'Label', 'Execution'],
    executions.map((execution) => [
      execution.scope,
      keyArgument(execution),
      `${execution.state} ${execution.status ?? ''}`.trim(),
      execution.created_at,
      execution.handler,
      execution.label,
      execution.execution_id,
    ]),
  );
}

export function describeDeferred(calls: DeferredCall[]): string[] {
  return table(
    ['Deferred call', 'Name', 'State', 'Tries', 'Saved'],
    calls.map(({ id, name, state, tries, createdAt }) => [id, name, state, tries, createdAt.toISOString()]),
  );
}

export function describeOne(view: ReturnType<typeof viewOf>): string[] {
  const { response } = view;
  const fields = [
    ['Scope', view.scope],
    ['Key', keyArgument(view)],
    ['State', `${view.state}: ${MEANINGS[view.state]}`],
    ['Execution', view.execution_id],
    ['Handler', view.handler],
    ['Label', view.label],
    ['Instance', view.instance],
    ['Attempts', view.attempts],
    ['First used', view.created_at],
    ['Ended', view.ended_at],
    ['Expires', view.expires_at],
    ...view.steps.map(({ name, result }) => ['Step', `${name}: ${result}`] as const),
    ['Unreadable', view.unreadable ? 'the record is damaged, or its key is not in ENCRYPTION_KEYS' : null],
    ['Status', response?.status],
    ...Object.entries(response?.headers ?? {}).map(
      ([name, value]) => ['Header', `${name}: ${String(value)}`] as const,
    ),
    [response?.encoding === 'base64' ? 'Body, base64' : 'Body', response?.body],
    ['Body omitted', response?.omitted],
  ] as const;
  return fields.flatMap(([name, value]) => (value ? `${name.padEnd(14)}${value}` : []));
}
