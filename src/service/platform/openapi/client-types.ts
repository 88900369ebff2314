// The client imports nothing of the service, so it has its own copy of these types. This file stops
// compiling when a copy and its DTO differ in any field.
import type * as Client from '../../../client/types.js';
import type { BalanceDto, LedgerPageDto, UsageDto } from '../../billing/billing.dto.js';
import type {
  CatalogDto,
  VerificationDto,
  VerificationRequestDto,
} from '../../verification/verification.dto.js';

/** A type's fields, without `readonly`, and with a union of objects merged into one. */
type Shape<T> = [T] extends [readonly (infer Item)[]]
  ? Shape<Item>[]
  : [T] extends [object]
    ? { [Field in keyof T & string]: Shape<T[Field]> }
    : T;

type Same<A, B> = [Shape<A>, Shape<B>] extends [Shape<B>, Shape<A>] ? true : false;
type Assert<Condition extends true> = Condition;

export type ClientMatchesDtos = [
  Assert<Same<Client.VerificationRequest, VerificationRequestDto>>,
  Assert<Same<Client.Verification, VerificationDto>>,
  Assert<Same<Client.Catalogue, CatalogDto>>,
  Assert<Same<Client.Balance, BalanceDto>>,
  Assert<Same<Client.Usage, UsageDto>>,
  Assert<Same<Client.LedgerPage, LedgerPageDto>>,
];
