export { loadCatalog } from './load-catalog.js';
export type { SentCall } from './open-route.js';
export { VendorRouter } from './router.js';
