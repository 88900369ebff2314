import { swcOptions } from './scripts/compile.js';

const suites = {
  main: ['**/test/**/*.spec.ts', '!**/test/{package,browser,brokers}/**', '!**/test/faults/storm.spec.ts'],
  storm: ['**/test/faults/storm.spec.ts'],
  faults: ['**/test/faults/**/*.long.ts'],
  browser: ['**/test/browser/**/*.spec.ts'],
  nest11: [
    '**/test/brokers/{contract,rabbitmq,kafka,transactional-redis}.spec.ts',
    '**/test/library/{transactional*,supplied-transaction,deferred,settling,on-commit,recovery,shutdown,steps,outcomes,wrapped-responses,run,module,graphql,uploads,large-numbers,payload-classes,drivers,testing,computed-entities}.spec.ts',
  ],
  node24: ['**/test/library/*.spec.ts', '**/test/faults/async-context.spec.ts'],
  brokers: ['**/test/brokers/**/*.spec.ts'],
  package: ['**/test/package/*.spec.ts'],
};

export default {
  roots: ['<rootDir>/src', '<rootDir>/test'],
  testMatch: suites[process.env.SUITE ?? 'main'],
  testTimeout: 60_000,
  // The long fault runs measure time, so they do not share the processor.
  maxWorkers: process.env.SUITE === 'faults' ? 1 : 2,
  // Each spec leaves its modules and async hooks behind in the worker, which slows the next.
  workerIdleMemoryLimit: '1GB',
  testSequencer: '<rootDir>/test/support/sequencer.js',
  globalSetup: '<rootDir>/test/support/global-setup.js',
  globalTeardown: '<rootDir>/test/support/global-teardown.js',
  resolver: process.env.SUITE === 'nest11' ? '<rootDir>/test/support/nest11.cjs' : undefined,
  setupFiles: ['reflect-metadata'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', swcOptions] },
  moduleNameMapper: {
    '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'],
    '^onceover$': '<rootDir>/src/index.ts',
    '^onceover/client$': '<rootDir>/src/client/index.ts',
    '^onceover/testing$': '<rootDir>/src/idempotency/testing/index.ts',
    // On Node 20, jest cannot load the copy that Fastify's adapter brings.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp',
  },
};
