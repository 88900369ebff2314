import { ValidationPipe, type ArgumentMetadata, type PipeTransform, type Type } from '@nestjs/common';
import * as classValidator from 'class-validator';
import { isRecord, MustBe } from '../../catalog/index.js';
import { describeWholeNumber, isWholeNumber } from '../whole-number.js';
import { invalidRequest } from './api-error.js';

/** A whole number in digits, as a query has it. */
export function Digits(min: number, max: number): PropertyDecorator {
  return MustBe(describeWholeNumber(min, max), (value) => isWholeNumber(value, min, max));
}

/** The DTOs are flat. class-transformer would take time that grows with the square of a body's fields. */
const FLAT_TRANSFORMER = {
  plainToInstance: <T>(Dto: Type<T>, plain: unknown) => Object.assign(new Dto() as T & object, plain),
  classToPlain: (instance: unknown) => ({ ...(instance as object) }),
};

/**
 * Checks a body or a query against its DTO, and refuses it with `invalid_request`. A misspelt name is refused
 * too, since ignoring it would silently change the answer. It is bound to each parameter, because a global
 * pipe would also run for every other argument of every call.
 */
export class DtoPipe extends ValidationPipe {
  private readonly names: Set<string>;

  constructor(Dto: Type) {
    super({
      expectedType: Dto,
      transform: true,
      validatorPackage: classValidator,
      transformerPackage: FLAT_TRANSFORMER,
      exceptionFactory: (errors) =>
        invalidRequest(errors.map((error) => `${error.property} ${error.constraints?.mustBe}`).join('; ')),
    });
    const rules = classValidator.getMetadataStorage().getTargetValidationMetadatas(Dto, '', false, false);
    this.names = new Set(rules.map(({ propertyName }) => propertyName));
  }

  /** Names are checked here because `whitelist` lets `constructor` and its like through. */
  override async transform(value: unknown, metadata: ArgumentMetadata): Promise<unknown> {
    if (!isRecord(value))
      throw invalidRequest(`the body must be a JSON object, with the fields ${this.list()}`);
    const inQuery = metadata.type === 'query';
    for (const name of Object.keys(value)) {
      if (!this.names.has(name)) throw invalidRequest(this.describeUnknown(name.slice(0, 64), inQuery));
      if (inQuery && Array.isArray(value[name])) throw invalidRequest(`${name} is given more than once`);
    }
    return super.transform(value, metadata);
  }

  private describeUnknown(name: string, inQuery: boolean): string {
    return inQuery
      ? `${JSON.stringify(name)} is not a known parameter: use ${this.list()}`
      : `${name} is not a known field`;
  }

  private list(): string {
    return [...this.names].join(', ');
  }
}

/** For a whole controller. It takes each DTO from its parameter's type, and reads a missing body as an empty one. */
export const DTO_PIPE: PipeTransform = {
  transform: (value: unknown, metadata) =>
    metadata.type === 'body' || metadata.type === 'query'
      ? new DtoPipe(metadata.metatype!).transform(value ?? {}, metadata)
      : value,
};
