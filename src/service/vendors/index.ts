export { loadCatalog } from './load-catalog.js';
export type { RouteHealth, SentCall, VendorCall } from './open-route.js';
export type { Outcome } from './outcome.js';
export { VendorRouter } from './router.js';
