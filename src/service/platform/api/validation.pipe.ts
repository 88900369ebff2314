import type { ArgumentMetadata, PipeTransform, Type } from '@nestjs/common';
import { brokenRules, isRecord, MustBe, rulesOf } from '../../catalog/index.js';
import { describeWholeNumber, isWholeNumber } from '../whole-number.js';
import { invalidRequest } from './api-error.js';

/** A whole number in digits, as a query has it. */
export function Digits(min: number, max: number): PropertyDecorator {
  return MustBe(describeWholeNumber(min, max), (value) => isWholeNumber(value, min, max));
}

/**
 * Checks a body or a query against its DTO, and refuses it with `invalid_request`. A misspelt name is refused
 * too, since ignoring it would silently change the answer. It is bound to each parameter, because a global
 * pipe would also run for every other argument of every call.
 */
export class DtoPipe implements PipeTransform {
  private readonly rules = rulesOf(this.Dto);
  private readonly names = this.rules.map(({ name }) => name);

  constructor(private readonly Dto: Type<object>) {}

  transform(value: unknown, { type }: ArgumentMetadata): object {
    if (!isRecord(value))
      throw invalidRequest(`the body must be a JSON object, with the fields ${this.names.join(', ')}`);
    for (const name of Object.keys(value)) {
      if (!this.names.includes(name)) throw invalidRequest(this.describeUnknown(name.slice(0, 64), type));
      if (type === 'query' && Array.isArray(value[name]))
        throw invalidRequest(`${name} is given more than once`);
    }
    const dto: Record<string, unknown> = Object.assign(new this.Dto(), value);
    const problems = brokenRules(this.rules, dto);
    if (problems.length > 0) throw invalidRequest(problems.join('; '));
    return dto;
  }

  private describeUnknown(name: string, type: string): string {
    return type === 'query'
      ? `${JSON.stringify(name)} is not a known parameter: use ${this.names.join(', ')}`
      : `${name} is not a known field`;
  }
}

/** For a whole controller. It takes each DTO from its parameter's type, and reads a missing body as an empty one. */
export const DTO_PIPE: PipeTransform = {
  transform: (value: unknown, metadata) =>
    metadata.type === 'body' || metadata.type === 'query'
      ? new DtoPipe(metadata.metatype!).transform(value ?? {}, metadata)
      : value,
};
