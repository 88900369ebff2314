import { describeError } from '../../shared/mysql/errors.js';
import { currentScope } from './scope.js';

let isPatched = false;

/**
 * Work that a handler did not await would have succeeded without us. When it fails because its transaction has
 * failed, that must not end the process. A listener would not do: it would hide the app's other rejections from
 * Node, and would not hide these from the app's own listener.
 */
export function surviveLeftoverWork(): void {
  if (isPatched) return;
  isPatched = true;
  const emitter = process as { emit(name: string, ...args: unknown[]): boolean };
  const emit = emitter.emit.bind(process);
  emitter.emit = (name, ...args) => {
    // Node emits this in the async context of the rejected promise.
    const transaction = name === 'unhandledRejection' ? currentScope()?.transaction : undefined;
    if (!transaction?.failure) return emit(name, ...args);
    transaction.log.warn(
      `Work that ${transaction.policy.handler} did not await failed: ${describeError(args[0])}`,
    );
    return true;
  };
}
