import { httpProduct } from '../support/service.js';
import { useService } from './harness.js';

const world = useService((url) => [
  httpProduct('plain', url),
  httpProduct('uncached', url, { cache_ttl_s: 0 }),
  httpProduct('by_verdict', url, { verdict_cache_ttl_s: { risky: 60, invalid: 7200 } }),
]);

test('each product says the longest that its results are cached', async () => {
  const { products } = (await (await world.account()).get('/v1/products')).json;
  expect(products).toMatchObject([
    { id: 'plain', cache_ttl_s: 3600 },
    { id: 'uncached', cache_ttl_s: 0 },
    { id: 'by_verdict', cache_ttl_s: 7200 },
  ]);
});
