export { Catalog, VERDICTS, type Product, type Route, type Verdict } from './catalog.js';
export { passesIbanCheck } from './iban.js';
export { Flag, isRecord, MustBe, OneOf, Optional, readFields, Text, WholeNumber } from './fields.js';
export {
  IDENTIFIER_KINDS,
  MAX_IDENTIFIER_LENGTH,
  normalizeIdentifier,
  type IdentifierKind,
} from './identifier.js';
export { IdentifierError } from './identifier-error.js';
export { readCatalog } from './products-file.js';
export { hasVatShape, vatProblem } from './vat-rules.js';
