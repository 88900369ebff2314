// Loaded before the app, as OpenTelemetry asks.
import { createRequire } from 'node:module';
import { HttpInstrumentation } from '@opentelemetry/instrumentation-http';
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import { NestInstrumentation } from '@opentelemetry/instrumentation-nestjs-core';
import { registerInstrumentations } from '@opentelemetry/instrumentation';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';

export const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

const nest = new NestInstrumentation();
const http = new HttpInstrumentation({ ignoreIncomingRequestHook: ({ url }) => url === '/spans' });
registerInstrumentations({ instrumentations: [http, new MySQL2Instrumentation(), nest] });
createRequire(import.meta.url)('node:http');

// The instrumentation hooks only `require`, and the tests import Nest, so its patch is applied by hand.
const router = nest.getRouterExecutionContextFileInstrumentation(['*']);
router.patch(await import('@nestjs/core/router/router-execution-context.js'));
