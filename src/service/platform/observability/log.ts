import type { LoggerService } from '@nestjs/common';
import { destination, pino, stdTimeFunctions, type Level, type Logger } from 'pino';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** When nothing reads the output, lines past this are dropped, so that calls go on and memory stays bounded. */
const MAX_BUFFERED_BYTES = 8 * 1024 * 1024;

/** The contexts of the lines that Nest logs while it starts. */
const BOOT_CONTEXT = /^(Nest(Factory|Application)|InstanceLoader|RoutesResolver|RouterExplorer)$/;

/** JSON lines on standard output. They gather while a write is under way, and are flushed on exit. */
export function createLog(level: LogLevel): Logger {
  return pino(
    {
      level,
      base: undefined,
      messageKey: 'message',
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination({ sync: false, maxLength: MAX_BUFFERED_BYTES }),
  );
}

/** Sends what Nest's `Logger` is told to `log`. A plain object is taken as the line's fields. */
export function asNestLogger(log: Logger): LoggerService {
  const at =
    (level: Level) =>
    (message: unknown, ...rest: unknown[]) => {
      const context = rest.at(-1);
      const fields =
        message?.constructor === Object ? message : { message: String(message as Error | string) };
      log[level === 'info' && BOOT_CONTEXT.test(String(context)) ? 'debug' : level]({ context, ...fields });
    };
  return { log: at('info'), warn: at('warn'), error: at('error'), fatal: at('fatal'), debug: at('debug') };
}
