/** An identifier that cannot be read without guessing. The message never repeats the identifier. */
export class IdentifierError extends Error {
  override readonly name = 'IdentifierError';
}
