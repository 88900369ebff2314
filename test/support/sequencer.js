import Sequencer from '@jest/test-sequencer';

const STORM = /\/faults\/storm\.spec\.ts$/;
/** These specs set no short lease or timeout, so they pass however much of the processor the storm takes. */
const BESIDE_STORM = /\/test\/(bulk|unit|docs)\/|\/e2e\/(typeorm-cli|dev-install|dev-mysql)\.spec\.ts$/;

const rankOf = ({ path }) => (STORM.test(path) ? 1 : BESIDE_STORM.test(path) ? 2 : 0);

/** The storm takes over two minutes. This gives the second worker something to do meanwhile. */
export default class StormSequencer extends Sequencer {
  sort(tests) {
    return super.sort(tests).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
