import { DEFAULT_PAGE_ENTRIES, MAX_PAGE_ENTRIES, MAX_USAGE_DAYS } from '../../billing/statement-query.js';
import { errorResponses, type ErrorCode } from './error-responses.js';
import { DAY, ref, SCHEMAS } from './schemas.js';

const GUARDED: ErrorCode[] = [
  'unauthorized',
  'account_suspended',
  'internal_error',
  'idempotency_store_unavailable',
];

const json = (schema: string) => ({ 'application/json': { schema: ref(schema) } });
const query = (name: string, description: string, schema: object) => ({
  name,
  in: 'query',
  description,
  schema,
});

function responses(description: string, schema: string, errors: ErrorCode[], more: object = {}) {
  return { 200: { description, content: json(schema), ...more }, ...errorResponses(errors) };
}

const createVerification = {
  operationId: 'createVerification',
  tags: ['Verifications'],
  summary: 'Check an identifier',
  description:
    'Checks the products side by side, and charges for those that settle. After a timeout or a 500, send the ' +
    'same body with the same key: it ends in one response and one charge. Never make a new key for a retry.',
  parameters: [
    {
      name: 'Idempotency-Key',
      in: 'header',
      required: true,
      description: 'Names this piece of work within your account, in up to 191 bytes.',
      schema: { type: 'string', minLength: 1, maxLength: 191 },
      example: 'order-1042',
    },
  ],
  requestBody: { required: true, content: json('VerificationRequest') },
  responses: responses(
    'The results, or a replay of them.',
    'Verification',
    [
      'invalid_request',
      'idempotency_key_required',
      'idempotency_key_invalid',
      'idempotency_payload_unsupported',
      'insufficient_funds',
      'request_in_progress',
      'idempotency_conflict',
      'idempotency_response_erased',
      'request_too_large',
      'unsupported_media_type',
      'realtime_rate_limited',
      'realtime_route_unavailable',
      ...GUARDED,
      'idempotency_commit_failed',
      'idempotency_lease_lost',
      'idempotency_record_unreadable',
    ],
    {
      headers: {
        'Idempotent-Replayed': { description: 'On a replay.', schema: { type: 'string', const: 'true' } },
      },
    },
  ),
};

const listProducts = {
  operationId: 'listProducts',
  tags: ['Verifications'],
  summary: 'List the products and their prices',
  responses: responses('The catalogue.', 'Products', GUARDED),
};

const getBalance = {
  operationId: 'getBalance',
  tags: ['Account'],
  summary: 'Read the balance',
  responses: responses('The balance.', 'Balance', GUARDED),
};

const listLedger = {
  operationId: 'listLedger',
  tags: ['Account'],
  summary: 'List top-ups, charges and refunds, newest first',
  parameters: [
    query('limit', 'Entries on a page.', {
      type: 'integer',
      minimum: 1,
      maximum: MAX_PAGE_ENTRIES,
      default: DEFAULT_PAGE_ENTRIES,
    }),
    query('cursor', 'The `next_cursor` of the page before.', { type: 'string' }),
  ],
  responses: responses('A page of entries.', 'LedgerPage', ['invalid_request', ...GUARDED]),
};

const getUsage = {
  operationId: 'getUsage',
  tags: ['Account'],
  summary: 'Sum calls, cache hits and spend by day and product',
  description: `Days are UTC. Give \`month\`, or up to ${MAX_USAGE_DAYS} days with \`from\` and \`to\`. The default is this month so far.`,
  parameters: [
    query('month', 'Such as 2027-01.', { type: 'string', pattern: '^\\d{4}-\\d\\d$' }),
    query('from', "The first day. Default: the first of `to`'s month.", DAY),
    query('to', 'The last day. Default: today.', DAY),
    query('format', '`Accept: text/csv` also gives CSV.', { type: 'string', enum: ['json', 'csv'] }),
  ],
  responses: responses('The sums of the ledger.', 'Usage', ['invalid_request', ...GUARDED], {
    content: { ...json('Usage'), 'text/csv': { schema: { type: 'string' } } },
  }),
};

function health(operationId: string, summary: string, errors: ErrorCode[]) {
  return {
    operationId,
    tags: ['Health'],
    summary,
    security: [],
    responses: responses('It is.', 'Health', errors),
  };
}

export const OPENAPI_DOCUMENT = {
  openapi: '3.1.0',
  info: {
    title: 'Onceover',
    version: 'v1',
    description: 'Checks phone numbers, e-mail addresses and other identifiers, and never charges twice.',
  },
  security: [{ apiKey: [] }],
  paths: {
    '/v1/verifications': { post: createVerification },
    '/v1/products': { get: listProducts },
    '/v1/balance': { get: getBalance },
    '/v1/ledger': { get: listLedger },
    '/v1/usage': { get: getUsage },
    '/health/live': { get: health('isLive', 'Whether the process is up', []) },
    '/health/ready': {
      get: health('isReady', 'Whether MySQL is answering', ['idempotency_store_unavailable']),
    },
  },
  components: {
    securitySchemes: {
      apiKey: { type: 'http', scheme: 'bearer', description: 'An API key, which starts with `oo_`.' },
    },
    schemas: SCHEMAS,
  },
};
