import { ApiProperty } from '@nestjs/swagger';
import { MustBe } from '../../catalog/index.js';
import { invalidRequest } from '../../platform/api/api-error.js';

export const IsString = (example: string) =>
  MustBe(`a string, such as "${example}"`, (value) => typeof value === 'string');

/** Reads a field with the parser that its command uses. */
export function parsed<T>(field: string, parse: (text: string) => T, text: string): T;
export function parsed<T>(field: string, parse: (text: string) => T, text?: string): T | undefined;
export function parsed<T>(field: string, parse: (text: string) => T, text?: string): T | undefined {
  try {
    return text === undefined ? undefined : parse(text);
  } catch (error) {
    throw error instanceof RangeError ? invalidRequest(`${field}: ${error.message}`) : error;
  }
}

export const ApiAccountId = () => ApiProperty({ type: String, description: "The account's id." });

export const ApiNewKey = () =>
  ApiProperty({
    type: String,
    nullable: true,
    description: 'A replay gives it again, unless `ADMIN_TOKEN` has changed since: it is then null.',
  });

export const ACCOUNT_PARAM = { name: 'id', type: String, description: "The account's id, or its name." };
