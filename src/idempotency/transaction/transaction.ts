import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import type { Connection } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer, type Log } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import { classify, describeError } from '../../shared/mysql/errors.js';
import { sql } from '../../shared/mysql/sql.js';
import { Attachment } from '../internals/attachment.js';
import { setRunnerState } from './runner-state.js';
import { announcement, JoinedWork } from './joined-work.js';
import type { Fate, Participant } from './levels.js';
import type { Link } from './link.js';
import { currentScope, inScope, outsideScope, releaseScopes, retainScopes } from './scope.js';

/** How long a commit waits for work that the app began in the transaction and did not await. */
const STRAY_WORK_MS = 10_000;
const UNLOCKED_WAIT_MS = 1000;
const ROLLBACK_WAIT_MS = 1000;
const ROLLED_BACK = 'The transaction that this work had joined was rolled back';

/** The transaction that each runner was made in, or has begun a level in. */
export const joinedBy = new Attachment<QueryRunner, Transaction>();

/**
 * One database transaction that all of the app's work joins. It serves `transactional` handlers,
 * `execution.transaction` and `onCommit`.
 */
export class Transaction {
  readonly work: JoinedWork;
  /** Work that begins after the end is ordinary work again. */
  isOpen = true;
  /** For work that cannot be done again. It resolves once no lock can be what holds the commit up. */
  waitOutLocks?: () => Promise<unknown>;
  private runner?: QueryRunner;
  private ending?: Promise<void>;

  constructor(
    readonly dataSource: DataSource,
    private readonly link: Link,
    private readonly log: Log,
  ) {
    this.work = new JoinedWork(link);
    retainScopes();
  }

  get manager(): EntityManager {
    return this.ownRunner().manager;
  }

  /** Whether a statement of `runner`, from the running code, is ours. One in a level that the end cut off still is. */
  takes(runner: QueryRunner | undefined): boolean {
    return this.isOpen || this.work.levels.around(runner, currentScope()?.level).length > 0;
  }

  /** Runs code whose work joins. */
  enter<T>(work: () => T): T {
    const isCurrent = currentScope()?.transaction === this;
    return isCurrent ? work() : inScope({ transaction: this, level: undefined, turn: undefined }, work);
  }

  /** Tells subscribers of the start, then runs `work`. */
  start<T>(work: () => T): T | Promise<T> {
    const announcing = this.announceStart();
    return announcing ? announcing.then(() => this.enter(work)) : this.enter(work);
  }

  announceStart(): Promise<void> | undefined {
    if (!this.hasSubscribers) return undefined;
    return this.enter(async () => {
      const runner = this.ownRunner();
      this.work.attach(announcement(runner, true));
      await runner.broadcaster.broadcast('BeforeTransactionStart');
      await runner.broadcaster.broadcast('AfterTransactionStart');
    });
  }

  private get hasSubscribers(): boolean {
    return this.dataSource.subscribers.length > 0;
  }

  /** Whether MySQL ended it, as by a deadlock, so that whatever the app made of the error says nothing of the request. */
  get wasBroken(): boolean {
    return classify(this.work.failure) !== 'rejected';
  }

  windDown(): void {
    this.link.windDown?.();
  }

  /**
   * Commits, or else rolls back and throws. If the answer to the COMMIT is lost, `wasCommitted` finds out,
   * or throws if it cannot.
   */
  async commit(wasCommitted?: () => Promise<boolean>): Promise<void> {
    let connection: Connection;
    try {
      if (this.runner && this.hasSubscribers)
        await this.enter(() => this.runner!.broadcaster.broadcast('BeforeTransactionCommit'));
      connection = await this.prepare();
    } catch (error) {
      await this.rollBack();
      throw error;
    }
    // A rollback may have begun while the participants wrote.
    if (this.ending) throw new Error(ROLLED_BACK);
    await (this.ending = this.sendCommit(connection, wasCommitted));
  }

  /** Ends the app's work and makes the participants' writes. All that is left is the COMMIT. */
  async prepare(): Promise<Connection> {
    const { work } = this;
    const connection = work.connection ?? (await work.connect());
    if (work.isBusy(true)) await work.finishWork(STRAY_WORK_MS, true);
    if (work.isBusy(true)) work.fail('A statement or a nested transaction was still open at the commit');
    if (work.failure) throw work.failure;
    this.stopJoining();
    for (const participant of work.participants) {
      // The key's row is locked last, because a duplicate's insert waits for it with its whole batch.
      if (participant.prepare) await this.answerTo(participant.prepare(connection));
    }
    return connection;
  }

  /**
   * It never rejects. Statements fail until the rollback is done, which stops the other branches of a
   * `Promise.all`. With `stillRunning` they fail until this is called again, since as ordinary work they
   * would commit the second half of what a retry will do again.
   */
  rollBack(stillRunning = false): Promise<void> {
    this.ending ??= this.sendRollback(stillRunning);
    return this.ending.catch(() => undefined).then(() => (stillRunning ? undefined : this.stopJoining()));
  }

  stopJoining(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    if (this.runner) setRunnerState(this.runner, { isTransactionActive: false });
    releaseScopes();
  }

  /** For a transaction that the app began, and has now ended. */
  leave(fate: Fate): Promise<void> {
    this.stopJoining();
    return (this.ending ??= this.settle(fate));
  }

  /** Tells the participants. Their errors are logged, since nothing can change the fate now. */
  private async settle(fate: Fate): Promise<void> {
    const { participants, levels } = this.work;
    if (fate !== 'committed') this.work.fail(ROLLED_BACK);
    const all: Participant[] = [participants, ...levels.all().map((level) => level.participants)].flatMap(
      (list) => list.splice(0),
    );
    for (const participant of all) {
      try {
        await outsideScope(() => participant.settle?.(fate));
      } catch (error) {
        this.log.error(`A subscriber failed after a transaction was ${fate}: ${describeError(error)}`);
      }
    }
    if (!this.isOpen) await this.runner?.release();
  }

  /** A statement that is late may be waiting for a lock, or its connection may be dead. */
  private async answerTo(statement: Promise<unknown>): Promise<void> {
    const answered = statement.then(() => true);
    if (await atMost(DEADLINE_MS, answered)) return;
    if (!this.waitOutLocks) throw noAnswer();
    await Promise.race([answered, this.waitOutLocks()]);
    if (!(await atMost(UNLOCKED_WAIT_MS, answered))) throw noAnswer();
  }

  private async sendCommit(connection: Connection, wasCommitted?: () => Promise<boolean>): Promise<void> {
    let fate: Fate = 'in doubt';
    try {
      await this.answerTo(connection.write(sql`COMMIT`));
      fate = 'committed';
      this.link.close?.(connection);
    } catch (error) {
      connection.destroy();
      this.link.close?.();
      if (wasCommitted) fate = (await wasCommitted()) ? 'committed' : 'rolled back';
      if (fate !== 'committed') throw error;
    } finally {
      await this.settle(fate);
    }
  }

  private async sendRollback(stillRunning: boolean): Promise<void> {
    const { work } = this;
    await this.runner?.broadcaster.broadcast('BeforeTransactionRollback').catch(() => undefined);
    work.fail(ROLLED_BACK);
    const connection = await work.opened();
    if (connection) {
      await work.finishWork(ROLLBACK_WAIT_MS, false);
      try {
        // A connection to a demoted primary still answers, and must not go back to the pool.
        if (work.isBusy(false) || classify(work.failure) === 'connection') throw noAnswer();
        await withDeadline(connection.write(sql`ROLLBACK`), DEADLINE_MS, noAnswer);
        // Code that was cut off cannot give back what it took on the connection, such as a named lock.
        if (stillRunning) connection.destroy();
        this.link.close?.(stillRunning ? undefined : connection);
      } catch {
        connection.destroy();
        work.rejectStatements();
        this.link.close?.();
      }
    }
    if (!stillRunning) this.stopJoining();
    await this.settle('rolled back');
  }

  private ownRunner(): QueryRunner {
    if (!this.runner) {
      this.runner = this.dataSource.createQueryRunner();
      setRunnerState(this.runner, { isTransactionActive: this.isOpen });
      joinedBy.set(this.runner, this);
    }
    return this.runner;
  }
}
