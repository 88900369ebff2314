import { TEST_RATE_LIMIT, TEST_RETENTION_MS } from '../accounts/api-key.js';
import { IDENTIFIER_KINDS, type IdentifierKind } from '../catalog/index.js';

export const SLOW_MS = 3000;

/** What each test identifier gives. Its place in this list is part of the identifier, so only add at the end. */
const SCENARIOS = {
  valid: 'The verdict `valid`, as any unlisted identifier does',
  invalid: 'The verdict `invalid`',
  risky: 'The verdict `risky`',
  unknown: 'The status `unknown`',
  failed: 'The status `failed`',
  cached: '`valid`, with `cached: true`',
  slow: `\`valid\` after ${SLOW_MS / 1000} s, and until then 409 \`request_in_progress\` to a retry`,
  'rate-limited': '429, then `valid` on a retry',
  unavailable: '503, then `valid` on a retry',
  error: '500 after the work is done, then a replay',
  dropped: 'A dropped connection after the work is done, then a replay',
  'no-funds': '402 `insufficient_funds`',
  erased: '410 `idempotency_response_erased`',
};

export type Scenario = keyof typeof SCENARIOS;

const NAMES = Object.keys(SCENARIOS) as Scenario[];

/** In their normal form. None belongs to anybody. */
function identifiersOf(name: Scenario): Record<IdentifierKind, string> {
  const digits = String(NAMES.indexOf(name)).padStart(2, '0');
  return {
    phone: `+120255501${digits}`,
    email: `${name}@example.com`,
    iban: `GB00TEST000000000000${digits}`,
    vat: `DE0000000${digits}`,
    text: name,
  };
}

export function scenarioOf(kind: IdentifierKind, identifier: string): Scenario {
  return NAMES.find((name) => identifiersOf(name)[kind] === identifier) ?? 'valid';
}

/** Markdown, for the API page. */
export const TEST_KEYS_GUIDE = [
  '### Test keys',
  'A key that starts with `oo_test_` reaches no vendor and moves no money, and its responses have `Onceover-Test: true`.',
  `An account may make ${TEST_RATE_LIMIT} test calls a second, whose idempotency keys last ${TEST_RETENTION_MS / 60_000} minutes.`,
  'The identifier chooses the answer, for any product of its kind. The same key with another body gives 409 `idempotency_conflict`.',
  '',
  `| Gives | ${IDENTIFIER_KINDS.join(' | ')} |`,
  `|${' --- |'.repeat(IDENTIFIER_KINDS.length + 1)}`,
  ...NAMES.map((name) => `| ${SCENARIOS[name]} | \`${Object.values(identifiersOf(name)).join('` | `')}\` |`),
].join('\n');
