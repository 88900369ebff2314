import { RequestMethod } from '@nestjs/common';
import { HTTP_CODE_METADATA, METHOD_METADATA } from '@nestjs/common/constants.js';
import { IDEMPOTENCY_ERRORS } from '../../errors.js';
import { MAX_KEY_BYTES } from '../../codec/record-key.js';
import type { RouteSettings } from '../../options.js';

// What the decorators of @nestjs/swagger write. Without that package, nothing reads it.
const PARAMETERS = 'swagger/apiParameters';
const RESPONSES = 'swagger/apiResponse';
const EXTRA_MODELS = 'swagger/apiExtraModels';
const SCHEMA_NAME = 'swagger/apiSchema';
const PLUGIN_METADATA = '_OPENAPI_METADATA_FACTORY';

const DOCUMENTED = 'onceover:documented';

interface ApiResponse {
  description?: string;
  type?: unknown;
  isArray?: boolean;
  schema?: { type?: string; [keyword: string]: unknown };
  content?: object;
  headers?: object;
}

type Responses = Record<string, ApiResponse>;
type Parameter = { name?: string; in?: string };

const BUILT_IN_TYPES: unknown[] = [String, Number, Boolean, BigInt, Object, Array, Date];

const KEY_HEADER = {
  name: 'Idempotency-Key',
  in: 'header',
  description: `Names this piece of work, in at most ${MAX_KEY_BYTES} bytes. Send the same key with every retry.`,
  schema: { type: 'string', maxLength: MAX_KEY_BYTES },
};

const REPLAYED_FIELD = {
  type: 'object',
  required: ['replayed'],
  properties: {
    replayed: { type: 'boolean', description: 'Whether this is the stored response of an earlier call.' },
  },
};

const REPLAYED_HEADER = {
  'Idempotent-Replayed': { description: 'Present on a replay.', schema: { type: 'string', enum: ['true'] } },
};

const RETRY_HEADER = {
  'Retry-After': {
    description: 'Seconds to wait before the same request is sent again.',
    schema: { type: 'integer' },
  },
};

/** Adds the key's header, our errors and `replayed` to a route's Swagger metadata. */
export function documentRoute(handler: object, prototype: object, settings: RouteSettings | undefined): void {
  const own = (key: string) => Reflect.getMetadata(key, handler) as unknown;
  // Several apps in a process can share a controller, so each starts from the metadata that its author wrote.
  const written = (own(DOCUMENTED) ?? { parameters: own(PARAMETERS), responses: own(RESPONSES) }) as {
    parameters?: Parameter[];
    responses?: Responses;
  };
  Reflect.defineMetadata(DOCUMENTED, written, handler);

  const { parameters = [] } = written;
  const isKey = (each: Parameter) => each.in === 'header' && each.name?.toLowerCase() === 'idempotency-key';
  const header = { ...KEY_HEADER, required: settings?.required ?? true };
  const all = settings?.key || parameters.some(isKey) ? parameters : [...parameters, header];
  if (all.length > 0) Reflect.defineMetadata(PARAMETERS, all, handler);

  const responses: Responses = { ...written.responses };
  const shared = (Reflect.getMetadata(RESPONSES, prototype.constructor) ?? {}) as Responses;
  const isSuccess = (status: string) => Number(status) < 400;
  const usual = String(
    (own(HTTP_CODE_METADATA) as number | undefined) ??
      (own(METHOD_METADATA) === RequestMethod.POST ? 201 : 200),
  );
  const implied = !Object.keys(responses).some(isSuccess);
  if (implied) responses[usual] = shared[usual] ?? { description: '' };
  for (const status of Object.keys(responses).filter(isSuccess)) {
    const response = { ...responses[status], headers: { ...REPLAYED_HEADER, ...responses[status]!.headers } };
    responses[status] =
      settings?.replayedField === false ? response : withReplayedField(response, handler, settings);
  }
  for (const [status, ours] of errorResponses(settings)) {
    const theirs = responses[status] ?? shared[status];
    responses[status] = {
      ...(theirs?.type || theirs?.schema || theirs?.content ? {} : ours),
      ...theirs,
      description: [theirs?.description, ours.description].filter(Boolean).join('\n\n'),
    };
  }

  if (implied) {
    // Swagger infers a type only for a route that lists no response, from metadata that loads after the boot.
    const listed = responses[usual];
    Object.defineProperty(responses, usual, {
      get: () => ({ ...inferredType(prototype, handler), ...listed }),
    });
  }
  Reflect.defineMetadata(RESPONSES, responses, handler);
}

function inferredType(prototype: object, handler: object): ApiResponse {
  const factory = Reflect.get(prototype.constructor, PLUGIN_METADATA) as (() => Responses) | undefined;
  const type = factory?.()[(handler as { name: string }).name]?.type;
  return Array.isArray(type) ? { type: type[0], isArray: true } : type ? { type } : {};
}

function withReplayedField(response: ApiResponse, handler: object, settings?: RouteSettings): ApiResponse {
  const { type, isArray, schema, ...rest } = response;
  // With `required: false`, the response to a call without a key has no `replayed` field.
  const field = settings?.required === false ? { ...REPLAYED_FIELD, required: undefined } : REPLAYED_FIELD;
  if (schema?.type === 'object' || (schema && '$ref' in schema))
    return { ...rest, schema: { allOf: [schema, field] } };
  if (isArray || typeof type !== 'function' || !type.prototype || BUILT_IN_TYPES.includes(type))
    return response;

  const models = (Reflect.getMetadata(EXTRA_MODELS, handler) ?? []) as unknown[];
  Reflect.defineMetadata(EXTRA_MODELS, [...new Set([...models, type])], handler);
  const names = (Reflect.getOwnMetadata(SCHEMA_NAME, type) ?? []) as { name?: string }[];
  const $ref = `#/components/schemas/${names.at(-1)?.name ?? type.name}`;
  return { ...rest, schema: { allOf: [{ $ref }, field] } };
}

function errorResponses(settings?: RouteSettings): [number, ApiResponse][] {
  const errors = Object.entries(IDEMPOTENCY_ERRORS).filter(
    ([code]) =>
      !(code === 'idempotency_key_required' && settings?.required === false) &&
      !(code === 'idempotency_outcome_unknown' && settings && settings.mode !== 'plain'),
  );
  return [...new Set(errors.map(([, { status }]) => status))].map((status) => {
    const these = errors.filter(([, error]) => error.status === status);
    const text = { type: 'string' };
    const properties = {
      statusCode: { type: 'integer', example: status },
      error: text,
      code: { ...text, example: these[0]![0] },
      message: text,
    };
    const description = these.map(([code, { message }]) => `- \`${code}\`: ${message}`).join('\n');
    const headers = these.some(([, error]) => 'retryAfterS' in error) ? { headers: RETRY_HEADER } : {};
    return [status, { description, schema: { type: 'object', properties }, ...headers }];
  });
}
