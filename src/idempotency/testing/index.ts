export { Engine as IdempotencyEngine } from '../engine.js';
export { PassThroughEngine } from './pass-through-engine.js';
