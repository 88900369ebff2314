import { loadMicroservices, type Microservices } from '../../optional-packages.js';

/** The classes of the optional package `@nestjs/microservices`. `loadNest` fills this in at boot. */
export const nest = {} as Microservices;

export async function loadNest(): Promise<void> {
  Object.assign(nest, await loadMicroservices());
}
