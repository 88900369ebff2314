import { CURRENCY } from '../../billing/money.js';
import { IDENTIFIER_KINDS, MAX_IDENTIFIER_LENGTH, VERDICTS } from '../../catalog/index.js';
import { MAX_PRODUCTS } from '../../verification/verification.dto.js';

export const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });

/** All of its members are always there. */
export function object(properties: Record<string, object>) {
  return { type: 'object', required: Object.keys(properties), properties };
}

const listOf = (items: object) => ({ type: 'array', items });
const text = (description: string) => ({ type: 'string', description });
const textOrNull = (description: string) => ({ type: ['string', 'null'], description });
const count = (description: string) => ({ type: 'integer', minimum: 0, description });
const flag = (description: string) => ({ type: 'boolean', description });
const money = (description: string) => ({ ...ref('Money'), description });

export const DAY = { type: 'string', format: 'date' };
const TIME = { type: 'string', format: 'date-time' };
const currency = { type: 'string', const: CURRENCY };

const USAGE_SUMS = {
  calls: count('Results that were charged.'),
  cache_hits: count('Those of them that came from the cache.'),
  charged: money('The sum of the charges.'),
  refunded: money('The sum of the refunds, on the day that they were made.'),
  spend: money('Charged less refunded.'),
};

export const SCHEMAS = {
  Money: {
    type: 'string',
    description: 'An exact decimal with up to six places.',
    pattern: '^-?\\d+(\\.\\d{1,6})?$',
    examples: ['0.008'],
  },
  VerificationRequest: {
    type: 'object',
    required: ['identifier', 'products'],
    additionalProperties: false,
    properties: {
      identifier: { ...text('As people type it.'), minLength: 1, maxLength: MAX_IDENTIFIER_LENGTH },
      products: {
        ...listOf({ type: 'string' }),
        description: 'Ids from `GET /v1/products`, all for one kind of identifier.',
        minItems: 1,
        maxItems: MAX_PRODUCTS,
        uniqueItems: true,
      },
      country: text('ISO 3166 alpha-2. For a national phone number, or a VAT number without its prefix.'),
      fresh: { ...flag('Bypass the cache.'), default: false },
    },
    examples: [{ identifier: '+1 (415) 555-2671', products: ['phone.format'] }],
  },
  Verification: object({
    id: { type: 'string', format: 'uuid' },
    replayed: flag('This is the stored response of an earlier call. No vendor was asked and no money moved.'),
    identifier: text('The identifier in its normal form.'),
    charged: money('What the first call cost.'),
    currency,
    results: { ...listOf(ref('Result')), description: 'In the order asked.' },
  }),
  Result: object({
    product: { type: 'string' },
    status: {
      ...text(
        'Only `settled` is charged. `unknown`: the vendor had no verdict. `failed`: no usable answer came.',
      ),
      enum: ['settled', 'unknown', 'failed'],
    },
    verdict: { ...textOrNull('Null unless settled.'), enum: [...VERDICTS, null] },
    cached: flag('The result came from the cache. It is billed at the full price.'),
    charged: money('The price if settled, and otherwise 0.'),
    checked_at: TIME,
    details: { type: 'object', description: "The product's findings, or the `reason` why it has none." },
  }),
  Balance: object({
    available: money('What new calls can spend.'),
    held: money('Set aside for calls that are running.'),
    currency,
    rate_limit: count('The most paid calls per second.'),
    retention_days: {
      type: 'number',
      exclusiveMinimum: 0,
      description: 'How long a new idempotency key replays.',
    },
  }),
  Products: object({ products: listOf(ref('Product')), currency }),
  Product: {
    ...object({
      id: { type: 'string' },
      identifier: { type: 'string', enum: IDENTIFIER_KINDS },
      price: money('For each settled result.'),
      description: { type: 'string' },
      cache_ttl_s: count('The longest that a result is cached.'),
    }),
    required: ['id', 'identifier', 'price'],
  },
  LedgerPage: object({
    entries: listOf(ref('LedgerEntry')),
    next_cursor: textOrNull('Null on the last page.'),
    currency,
  }),
  LedgerEntry: object({
    number: count("Counts the account's entries from 1, with no gaps."),
    kind: { type: 'string', enum: ['top_up', 'charge', 'refund'] },
    amount: money('Negative for a charge.'),
    balance_after: money('Includes what is held.'),
    product: textOrNull('Null for a top-up.'),
    cached: { type: ['boolean', 'null'], description: 'Null unless it is a charge.' },
    verification_id: textOrNull('Null for a top-up.'),
    idempotency_key: textOrNull('Null for a top-up.'),
    reference: textOrNull('Names the payment of a top-up.'),
    created_at: TIME,
  }),
  Usage: object({
    from: DAY,
    to: DAY,
    usage: listOf(object({ day: DAY, product: { type: 'string' }, ...USAGE_SUMS })),
    total: object(USAGE_SUMS),
    currency,
  }),
  Health: object({ status: { type: 'string', const: 'ok' } }),
};
