import { cpus, totalmem } from 'node:os';
import { Argument, program } from 'commander';
import 'reflect-metadata';
import { startRig, type Rig, type RigOptions } from './rig.js';
import { bulk } from './suites/bulk.js';
import { keys, undecorated } from './suites/keys.js';
import { operations } from './suites/operations.js';
import { floods, paid } from './suites/paid.js';
import { scale } from './suites/scale.js';
import { sizes } from './suites/sizes.js';
import { soak } from './suites/soak.js';
import { transports } from './suites/transports.js';
import { writes } from './suites/writes.js';

const SUITES: Record<string, (rig: Rig) => Promise<void>> = {
  writes,
  express: (rig) => keys(rig, 'express'),
  fastify: (rig) => keys(rig, 'fastify'),
  paid,
  floods,
  sizes,
  undecorated,
  transports,
  operations,
  bulk,
  scale,
  soak,
};

await program
  .name('npm run bench --')
  .addArgument(
    new Argument('[suites...]')
      .choices([...Object.keys(SUITES), 'all'])
      .default(['writes', 'express', 'fastify', 'paid']),
  )
  .option('--rounds <count>', 'interleaved rounds', Number, 5)
  .option('--seconds <length>', 'of each contender in each round', Number, 3)
  .option('--profile <folder>', 'write a CPU profile of each server')
  .action(async (names: string[], options: RigOptions) => {
    console.log(
      `${cpus().length} × ${cpus()[0]!.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
    );
    for (const name of names.includes('all') ? Object.keys(SUITES) : names) {
      const rig = await startRig(options);
      await SUITES[name]!(rig).finally(() => rig.close());
    }
  })
  .parseAsync();
