import { getMetadataStorage, ValidateBy, ValidateIf, ValidationTypes } from 'class-validator';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Unlike `IsOptional`, this does not let null through. */
export function Optional(): PropertyDecorator {
  return ValidateIf((_, value) => value !== undefined);
}

/** A rule whose message finishes the sentence "FIELD must be ...". */
export function MustBe(expected: string, validate: (value: unknown) => boolean): PropertyDecorator {
  const validator = { validate, defaultMessage: () => `must be ${expected}` };
  return ValidateBy({ name: 'mustBe', validator, constraints: [validator] });
}

export interface FieldRule {
  name: string;
  isOptional: boolean;
  validate: (value: unknown) => boolean;
  defaultMessage: () => string;
}

/** The rules of a class, for checking many values. `validateSync` would search every class for them each time. */
export function rulesOf(Fields: new () => object): FieldRule[] {
  const all = getMetadataStorage().getTargetValidationMetadatas(Fields, '', false, false);
  const conditions = all.filter(({ type }) => type === ValidationTypes.CONDITIONAL_VALIDATION);
  return all
    .filter((rule) => !conditions.includes(rule))
    .map(({ name: kind, propertyName: name, constraints }) => {
      if (kind !== 'mustBe') throw new Error(`${Fields.name}.${name} may have only MustBe and Optional`);
      const isOptional = conditions.some(({ propertyName }) => propertyName === name);
      return { ...(constraints[0] as FieldRule), name, isOptional };
    });
}

/** A message for each rule that `fields` breaks, which begins with the field's name. */
export function brokenRules(rules: readonly FieldRule[], fields: Record<string, unknown>): string[] {
  return rules
    .filter(
      ({ name, isOptional, validate }) =>
        !(isOptional && fields[name] === undefined) && !validate(fields[name]),
    )
    .map(({ name, defaultMessage }) => `${name} ${defaultMessage()}`);
}

export function WholeNumber(min: number, max: number): PropertyDecorator {
  return MustBe(
    `a whole number from ${min} to ${max}`,
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
  );
}

export function Flag(): PropertyDecorator {
  return MustBe('true or false', (value) => typeof value === 'boolean');
}

export function Text(expected: string, pattern: RegExp): PropertyDecorator {
  return MustBe(expected, (value) => typeof value === 'string' && pattern.test(value));
}

export function OneOf(values: readonly string[]): PropertyDecorator {
  return MustBe(`one of ${values.join(', ')}`, (value) => values.some((allowed) => allowed === value));
}

/** Lays one object of the products file over its class's defaults, or throws naming each bad field. */
export function readFields<T extends object>(Fields: new () => T, value: unknown, path: string): T {
  if (!isRecord(value)) throw new Error(`${path || 'the file'} must be an object`);
  const rules = rulesOf(Fields);
  const fields = Object.assign(new Fields(), value);
  const unknown = Object.keys(value).filter((field) => !rules.some((rule) => rule.name === field));
  const problems = [
    ...unknown.map((field) => `${field} is not a known field`),
    ...brokenRules(rules, fields),
  ];
  if (problems.length > 0)
    throw new Error(problems.map((problem) => (path ? `${path}.${problem}` : problem)).join('; '));
  return fields;
}
