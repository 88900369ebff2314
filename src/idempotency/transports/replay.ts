import { Catch, HttpException, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';

/**
 * A replay leaves the interceptor chain as this exception, so outer interceptors unwind without
 * transforming it a second time. It is an HttpException so that error trackers ignore it.
 */
class Replay extends HttpException {}

export const REPLAY: Error = new Replay('The stored response was replayed', 200);

/** Whether what an interceptor has caught is a replay on its way out, and no failure. */
export function isReplay(error: unknown): boolean {
  return error instanceof Replay;
}

@Catch(Replay)
export class ReplayFilter implements ExceptionFilter {
  constructor(private readonly adapterHost: HttpAdapterHost) {}

  /**
   * Ends the call through the platform, so that its hooks run. `HeldResponse` sends the stored response in its
   * place.
   */
  catch(_replay: unknown, host: ArgumentsHost): unknown {
    if (host.getType() === 'http') this.adapterHost.httpAdapter.reply(host.getArgByIndex(1), undefined);
    // A resolver's filter that returns nothing has not handled the exception.
    return true;
  }
}
