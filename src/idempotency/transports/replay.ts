import { HttpException } from '@nestjs/common';

/**
 * A replay leaves the interceptor chain as this exception, so outer interceptors unwind without
 * transforming it a second time. It is an HttpException so that error trackers ignore it.
 */
export class Replay extends HttpException {}

export const REPLAY: Error = new Replay('The stored response was replayed', 200);

/** Whether what an interceptor has caught is a replay on its way out, and no failure. */
export function isReplay(error: unknown): boolean {
  return error instanceof Replay;
}
