import type { Span } from '@opentelemetry/api';
import { setUntraced } from '../shared/outside-requests.js';
import { IdempotencyError } from './errors.js';
import { loadOpenTelemetry, type OpenTelemetry } from './optional-packages.js';

/** The key by which the SDK's `suppressTracing` turns spans off. The API package does not export it. */
const SUPPRESS_TRACING = 'OpenTelemetry SDK Context Key SUPPRESS_TRACING';

let api: OpenTelemetry | undefined;
const withOutcome = new WeakSet<Span>();

/** At boot, because an optional package can only be imported asynchronously. */
export async function loadTracing(): Promise<void> {
  api ??= await loadOpenTelemetry();
  if (!api) return;
  const { context, createContextKey, ROOT_CONTEXT } = api;
  const suppressed = ROOT_CONTEXT.setValue(createContextKey(SUPPRESS_TRACING), true);
  setUntraced((work) => context.with(suppressed, work));
}

/** A span keeps its first outcome, so that a nested `IdempotencyService.run` does not replace its request's. */
export function traceOutcome(outcome: string): void {
  const span = api?.trace.getActiveSpan();
  if (span && !withOutcome.has(span)) withOutcome.add(span.setAttribute('onceover.outcome', outcome));
}

export function traceRefusal(error: unknown): void {
  traceOutcome(
    error instanceof IdempotencyError ? error.code.replace(/^(idempotency|request)_/, '') : 'refused',
  );
}

/** The active span as a W3C `traceparent`, to be saved with work that runs later. */
export function traceLink(): string | undefined {
  const span = api?.trace.getActiveSpan()?.spanContext();
  if (!span || !api!.isSpanContextValid(span)) return undefined;
  return `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, '0')}`;
}

/** Runs `work` in the first span of a new trace, which is linked to the span that `traceLink` gave. */
export function inLinkedSpan<T>(name: string, link: string | undefined, work: () => Promise<T>): Promise<T> {
  if (!api) return work();
  const { trace, ROOT_CONTEXT, SpanStatusCode } = api;
  const [, traceId, spanId, flags = '0'] = link?.split('-') ?? [];
  const links = traceId && spanId ? [{ context: { traceId, spanId, traceFlags: parseInt(flags, 16) } }] : [];
  return trace.getTracer('onceover').startActiveSpan(name, { links }, ROOT_CONTEXT, async (span) => {
    try {
      return await work();
    } catch (error) {
      // The message is left out, since it may quote a key or a payload.
      span.setStatus({ code: SpanStatusCode.ERROR });
      throw error;
    } finally {
      span.end();
    }
  });
}
