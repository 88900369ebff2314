import { ApiProperty, ApiSchema } from '@nestjs/swagger';
import { MustBe, WholeNumber } from '../../catalog/index.js';
import { OptionalField } from '../../platform/openapi/decorators.js';

/** A request's body. `/docs` fills `example` in, so it must work as it stands and hold nothing needless. */
export const ApiRequest = (example: object) =>
  ApiSchema({ additionalProperties: false, examples: [example] });

export const OptionalInteger = (description: string, minimum: number, maximum: number) =>
  OptionalField(description, WholeNumber(minimum, maximum), { type: 'integer', minimum, maximum });

export const IsString = (example: string) =>
  MustBe(`a string, such as "${example}"`, (value) => typeof value === 'string');

export const ApiAccountId = () => ApiProperty({ type: String, description: "The account's id." });

export const ApiNewKey = () =>
  ApiProperty({
    type: String,
    nullable: true,
    description: 'A replay gives it again, unless `ADMIN_TOKEN` has changed since: it is then null.',
  });

export const ACCOUNT_PARAM = { name: 'id', type: String, description: "The account's id, or its name." };
