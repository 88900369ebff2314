import type { OperateOptions, Operations } from './operations.js';

/** Runs a command's work on the database. Nest loads only now, so `--help` is quick. */
export async function operate<T>(
  work: (operations: Operations) => Promise<T>,
  options: OperateOptions = {},
): Promise<T> {
  const { withOperations } = await import('./operations.js');
  return withOperations(work, options);
}
