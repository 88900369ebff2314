import { createParamDecorator } from '@nestjs/common';
import { EXECUTION, slotsOf } from './transports/handler-arguments.js';

const ExecutionParameter = createParamDecorator((_data, context) => {
  const execution = slotsOf(context)[EXECUTION];
  if (!execution) {
    throw new Error(
      `${context.getClass().name}.${context.getHandler().name} needs @Idempotent() for @CurrentExecution()`,
    );
  }
  return execution;
});

/** Injects the `Execution` of an `@Idempotent()` handler. */
export function CurrentExecution(): ParameterDecorator {
  return ExecutionParameter(EXECUTION);
}
