export { Engine as IdempotencyEngine } from '../engine.js';
export { PassThroughEngine } from './pass-through-engine.js';
export { resetIdempotency } from './reset.js';
