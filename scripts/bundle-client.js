import { build } from 'esbuild';
import { root } from './compile.js';

/** The client as one file with no imports. On the neutral platform, an import of a Node module fails the build. */
export function bundleClient(options) {
  return build({
    absWorkingDir: root,
    entryPoints: ['src/client/index.ts'],
    bundle: true,
    platform: 'neutral',
    target: 'es2022',
    metafile: true,
    ...options,
  });
}
