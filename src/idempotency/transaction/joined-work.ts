import type { QueryRunner } from 'typeorm';
import type { Connection } from '../../shared/mysql/connection.js';
import { atMost } from '../../shared/mysql/deadline.js';
import { classify } from '../../shared/mysql/errors.js';
import { identifier, sql, type Sql } from '../../shared/mysql/sql.js';
import { setRunnerState } from './runner-state.js';
import { ISOLATIONS } from './app-pool.js';
import { Levels, type Level, type Participant } from './levels.js';
import type { Link } from './link.js';
import { currentScope, inScope } from './scope.js';
import { isAtomicWrite, isLockingRead, kindOf } from './statements.js';
import { MAX_TURN_MS, Turn, waitedTooLong } from './turn.js';

interface Statement {
  /** The levels that it writes in, once it has been sent. */
  levels?: Level[];
  done: Promise<unknown>;
  reject(error: unknown): void;
}

const savepointName = (number: number) => identifier(`onceover_${number}`);

/** The app's statements and nested transactions, on the one connection of a transaction of ours. */
export class JoinedWork {
  readonly levels = new Levels();
  readonly participants: Participant[] = [];
  /** Once it is set, nothing more runs and nothing commits. */
  failure?: Error;
  connection?: Connection;
  /** Sends a write that takes effect whole or not at all, and may send it again. */
  resend?: (send: () => Promise<unknown>) => Promise<unknown>;
  private opening?: Promise<Connection>;
  private namedIsolation?: string;
  private readonly statements = new Set<Statement>();
  private readonly turn = new Turn();
  private onProgress?: () => void;

  constructor(private readonly link: Link) {}

  /** The connection is taken at the first statement, so work that comes before holds none. */
  async connect(): Promise<Connection> {
    if (this.failure) throw this.failure;
    this.opening ??= this.link.open(this.namedIsolation).then(
      (connection) => (this.connection = connection),
      (error: Error) => Promise.reject((this.failure ??= error)),
    );
    return this.opening;
  }

  /** The connection, if one was asked for and has come. */
  async opened(): Promise<Connection | undefined> {
    return this.connection ?? this.opening?.catch(() => undefined);
  }

  query(
    runner: QueryRunner,
    text: string,
    parameters: unknown,
    send: () => Promise<unknown>,
  ): Promise<unknown> {
    const kind = kindOf(text);
    if (kind === 'begin') return this.begin(runner);
    if (kind === 'commit' || kind === 'rollback') return this.end(runner, kind === 'commit');
    if (kind === 'implicit commit') {
      return Promise.reject(
        new Error('This statement would end the transaction that it has joined. Run it outside the handler'),
      );
    }
    const { resend } = this;
    const sendWrite = resend && isAtomicWrite(text) ? () => resend(send) : send;
    const statement = {} as Statement;
    this.statements.add(statement);
    return (statement.done = new Promise((resolve, reject) => {
      statement.reject = reject;
      const sendLocked = () =>
        this.lock(runner, JSON.stringify([text, parameters].flat().map(String))).then(send);
      const locks = kind === 'read' && this.levels.size > 0 && isLockingRead(text);
      this.send(runner, kind === 'write' ? statement : undefined, locks, locks ? sendLocked : sendWrite).then(
        resolve,
        reject,
      );
    }).finally(() => {
      this.statements.delete(statement);
      this.onProgress?.();
    }));
  }

  /** Runs a nested transaction that has a callback, with the connection to itself. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    return (currentScope()?.turn ?? this.turn).take(async (turn) => {
      await this.sent(() => true);
      return inScope({ turn }, work);
    });
  }

  async begin(runner: QueryRunner, isolation?: string): Promise<void> {
    if (this.failure) throw this.failure;
    // First, because TypeORM rolls back a transaction that failed to start.
    this.levels.begin(runner, currentScope()?.level).isFirst = this.link.restarts === true && !this.opening;
    if (!this.opening) this.namedIsolation ??= isolation;
    const inEffect = this.namedIsolation ?? this.link.isolation ?? 'REPEATABLE READ';
    if (isolation && ISOLATIONS.indexOf(isolation) > ISOLATIONS.indexOf(inEffect))
      throw new Error(
        `A nested transaction cannot be ${isolation}, since the one around it has begun as ${inEffect}`,
      );
    setRunnerState(runner, { isTransactionActive: true });
    await runner.broadcaster.broadcast('BeforeTransactionStart');
    await runner.broadcaster.broadcast('AfterTransactionStart');
  }

  /** Subscribers hear of a nested commit only when it has become a real one. */
  async end(runner: QueryRunner, commit: boolean): Promise<void> {
    const level = this.levels.topOf(runner);
    if (!level)
      return commit ? undefined : this.fail('The app rolled back a transaction that it had not begun');
    if (commit && this.failure) throw this.failure;
    await runner.broadcaster.broadcast(commit ? 'BeforeTransactionCommit' : 'BeforeTransactionRollback');
    if (!commit) await this.undo(level);
    const heir = this.levels.end(level) ?? this;
    setRunnerState(runner, { isTransactionActive: this.levels.topOf(runner) !== undefined });
    this.onProgress?.();
    level.participants.push(announcement(runner));
    if (commit) heir.participants.push(...level.participants);
    else for (const participant of level.participants.splice(0)) await participant.settle?.('rolled back');
  }

  /** `participant` goes with what `runner`, or else the running code, has written. */
  attach(participant: Participant, runner?: QueryRunner): void {
    (this.levels.around(runner, currentScope()?.level).at(-1) ?? this).participants.push(participant);
  }

  fail(reason: string): void {
    this.failure ??= new Error(reason);
  }

  /** Whether a statement is under way or, with `levelsToo`, a nested transaction. */
  isBusy(levelsToo: boolean): boolean {
    return this.statements.size > 0 || (levelsToo && (this.levels.size > 0 || this.turn.isTaken));
  }

  /** Waits up to `ms` for work that nobody awaited. */
  async finishWork(ms: number, levelsToo: boolean): Promise<void> {
    for (const until = performance.now() + ms; this.isBusy(levelsToo) && performance.now() < until;) {
      const progress = new Promise<void>((resolve) => (this.onProgress = resolve));
      // A turn ends a moment after its level, and says nothing.
      await atMost(this.isBusy(false) || this.levels.size > 0 ? until - performance.now() : 1, progress);
    }
  }

  /** The driver never answers a statement whose connection was destroyed. */
  rejectStatements(): void {
    for (const statement of this.statements) statement.reject(this.failure);
  }

  private async send(
    runner: QueryRunner,
    write: Statement | undefined,
    locks: boolean,
    send: () => Promise<unknown>,
  ) {
    const scope = currentScope();
    if (!this.connection) await this.connect();
    const turn = scope?.turn ?? this.turn;
    if (write && turn.isTaken) await turn.wait();
    if (this.failure) throw this.failure;
    const own = this.levels.around(runner, scope?.level);
    this.levels.noteStatement(own, locks);
    if (write) {
      const underWay = [...this.statements].flatMap(({ levels }) => (levels ? [levels] : []));
      write.levels = own;
      // The driver sends statements in order, so this one need not wait for the answers.
      for (const number of this.levels.noteWrite(write.levels, underWay))
        void this.control(sql`SAVEPOINT ${savepointName(number)}`);
    }
    try {
      const result = await send();
      for (const level of write?.levels ?? []) level.wrote = true;
      return result;
    } catch (error) {
      // MySQL may have rolled back. If the app swallows the error, the rest must not commit without the start.
      if (classify(error) !== 'rejected') this.failure ??= error as Error;
      throw error;
    }
  }

  private async lock(runner: QueryRunner, read: string): Promise<void> {
    const own = this.levels.around(runner, currentScope()?.level);
    for (let holder: Level | undefined; (holder = this.levels.lock(runner, own, read));) {
      const { waiters } = holder;
      if (!(await atMost(MAX_TURN_MS, new Promise((resolve) => waiters.push(() => resolve(true))))))
        throw waitedTooLong();
    }
    if (this.failure) throw this.failure;
  }

  private async undo(level: Level): Promise<void> {
    await this.sent((levels) => levels.includes(level));
    if (this.failure || level.savepoint === undefined) return;
    if (!level.overlapped) {
      this.levels.undoInside(level);
      await this.control(
        level.isFirst ? sql`ROLLBACK` : sql`ROLLBACK TO SAVEPOINT ${savepointName(level.savepoint)}`,
      );
    } else if (level.wrote) {
      this.fail(
        'A nested transaction was rolled back after other work had written beside it, so everything is rolled back. Run them one after another, or through DataSource.transaction()',
      );
    }
  }

  /** Waits for the answers to some of the writes that have been sent. */
  private async sent(chosen: (levels: Level[]) => boolean): Promise<void> {
    const writes = [...this.statements].filter(({ levels }) => levels && chosen(levels));
    if (writes.length > 0) await atMost(MAX_TURN_MS, Promise.allSettled(writes.map(({ done }) => done)));
  }

  private async control(statement: Sql): Promise<void> {
    await this.connection!.write(statement).catch((error: Error) => (this.failure ??= error));
  }
}

/** Tells TypeORM's subscribers how a runner's transaction ended. They may use the runner, though it was released. */
export function announcement(runner: QueryRunner, isOurs = false): Participant {
  return {
    async settle(fate) {
      if (fate === 'in doubt') return;
      const { isReleased } = runner;
      setRunnerState(runner, { isReleased: false });
      try {
        await runner.broadcaster.broadcast(
          fate === 'committed' ? 'AfterTransactionCommit' : 'AfterTransactionRollback',
        );
      } finally {
        // It may have taken a connection, and the next subscriber may need one.
        if (isReleased || isOurs) await runner.release();
      }
    },
  };
}
