import { loadMicroservices, type Microservices } from '../../optional-packages.js';

/** The classes of `@nestjs/microservices`. They are here before the first message is. */
export const nest = {} as Microservices;

export async function loadNest(): Promise<void> {
  Object.assign(nest, await loadMicroservices());
}
