import { setTimeout as sleep } from 'node:timers/promises';
import { startProcess, type TestProcess } from '../../support/process.js';

const BOOT_LIMIT_MS = 120_000;

/** One process of an instance, from its start to its end. */
export interface Life extends TestProcess {
  url: string;
  /** What the test sent it, if the test ended it. */
  sent?: NodeJS.Signals;
  endedAt?: number;
}

/** A server process under a supervisor that starts it again. */
export class Instance {
  readonly lives: Life[] = [];
  private latest?: TestProcess;
  private closed = false;

  constructor(
    private readonly file: string,
    private readonly env: Record<string, string>,
  ) {}

  get life(): Life {
    return this.lives.at(-1)!;
  }

  /** A boot fails while MySQL is away, and is tried again. */
  async start(): Promise<this> {
    for (const deadline = performance.now() + BOOT_LIMIT_MS; !this.closed; await sleep(200)) {
      // Handlers report from inside their transactions, which `strictTransactions` refuses if NODE_ENV is `test`.
      const env = { PORT: '0', NODE_ENV: 'production', ...this.env };
      const started = (this.latest = startProcess(this.file, ['serve'], env));
      const hung = setTimeout(() => started.child.kill('SIGKILL'), deadline - performance.now());
      try {
        const [, url] = await started.waitFor(/Listening on (http:\/\/[\w.:]+)/);
        const life: Life = { ...started, url: url! };
        void life.exited.then(() => (life.endedAt ??= performance.now()));
        this.lives.push(life);
        break;
      } catch (error) {
        if (performance.now() >= deadline) throw error;
      } finally {
        clearTimeout(hung);
      }
    }
    return this;
  }

  stop(signal: 'SIGTERM' | 'SIGKILL') {
    this.life.sent = signal;
    if (signal === 'SIGKILL') this.life.endedAt ??= performance.now();
    return this.life.stop(signal);
  }

  async restart(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  async pause(ms: number): Promise<void> {
    this.life.child.kill('SIGSTOP');
    await sleep(ms);
    this.life.child.kill('SIGCONT');
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.latest?.stop('SIGKILL');
  }
}
