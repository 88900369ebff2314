import { Catch, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { Replay } from './transports/replay.js';

@Catch(Replay)
export class ReplayFilter implements ExceptionFilter {
  constructor(private readonly adapterHost: HttpAdapterHost) {}

  /**
   * Ends the call through the platform, so that its hooks run. `HeldResponse` sends the stored response in its
   * place.
   */
  catch(_replay: Replay, host: ArgumentsHost): unknown {
    if (host.getType() === 'http') this.adapterHost.httpAdapter.reply(host.getArgByIndex(1), undefined);
    // A resolver's filter that returns nothing has not handled the exception.
    return true;
  }
}
