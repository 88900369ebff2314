export { Engine as IdempotencyEngine } from '../engine.js';
export { failNextCommit, type CommitFault } from './fail-commit.js';
export { PassThroughEngine } from './pass-through-engine.js';
export { resetIdempotency } from './reset.js';
