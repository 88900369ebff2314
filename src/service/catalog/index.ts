export type { Product } from '../vendors/load-catalog.js';
export { Catalog, VERDICTS, type Verdict } from './catalog.js';
export { passesIbanCheck } from './iban.js';
export {
  brokenRules,
  Flag,
  isRecord,
  MustBe,
  OneOf,
  Optional,
  rulesOf,
  Text,
  WholeNumber,
} from './fields.js';
export {
  IDENTIFIER_KINDS,
  MAX_IDENTIFIER_LENGTH,
  normalizeIdentifier,
  tryNormalize,
  type IdentifierKind,
} from './identifier.js';
export { IdentifierError } from './identifier-error.js';
export { hasVatShape, vatProblem } from './vat-rules.js';
