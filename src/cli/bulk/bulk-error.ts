/** A problem that the user can fix. Its message says how. */
export class BulkError extends Error {
  override readonly name = 'BulkError';
}
