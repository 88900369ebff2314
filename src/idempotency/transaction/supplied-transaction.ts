import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { sha256 } from '../../shared/encryption/sha256.js';
import { DEADLINE_MS, type Database } from '../../shared/mysql/database.js';
import { atMost } from '../../shared/mysql/deadline.js';
import { describeError, isMissingTable } from '../../shared/mysql/errors.js';
import { failIf, fromNow, identifier, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { untraced } from '../../shared/outside-requests.js';
import type { Settings } from '../options.js';
import { Transaction, type TransactionOwner } from './transaction.js';

const CHECK_OPTION =
  "The transaction option must run our statements on its handle, in the module's database, and give the number of changed rows";

type Run = (text: string) => Promise<unknown>;

/**
 * A transaction that the app's `transaction` option opens, on any ORM. We see none of the app's statements, so a token
 * shows whether the transaction ended early. The token is a row of the keys' table with an empty scope, which we insert
 * first and delete last. If it is gone by then, there was a rollback. If other connections can see it, there was a
 * commit.
 */
export class SuppliedTransaction extends Transaction {
  handle: unknown;
  /** Gives the async context of the app's callback, in which libraries such as nestjs-cls keep the handle. */
  private opening?: Promise<AsyncResource>;
  private run?: Run;
  /** Lets the app's function commit or, with an error, roll back. It settles as that function does. */
  private end?: (error?: Error) => Promise<unknown>;
  private token?: Sql;
  private socket?: object;
  private readonly keys = identifier(`${this.settings.tablePrefix}keys`);

  constructor(
    owner: TransactionOwner,
    database: Database,
    private readonly settings: Settings,
  ) {
    super(owner, database);
  }

  runHandler<T>(handler: () => T): Promise<T> {
    return this.runCallback(handler);
  }

  async runCallback<T>(work: (handle: never) => T | Promise<T>, step = ''): Promise<T> {
    const context = await (this.opening ??= this.open(step));
    this.assertAlive();
    return context.runInAsyncScope(() => this.enter(() => work(this.handle as never)));
  }

  /** Our token is sent first, so the first socket is the transaction's. Anything on it but a SELECT is a write. */
  override ownsSocket(socket: object, bytes: unknown): boolean {
    if ((this.socket ??= socket) !== socket) return false;
    this.hasWritten ||= this.token !== undefined && !/select/i.test(String((bytes as Buffer).slice(0, 24)));
    return true;
  }

  protected async finishWork(onOver: () => void): Promise<void> {
    await (this.opening ??= this.open(''));
    this.assertAlive();
    onOver();
    await this.removeToken(true);
  }

  /** Every statement of ours changes a row, unless the key has another owner or is in another database. */
  protected async sendLast(text: string): Promise<unknown> {
    const affectedRows = await this.count(text);
    if (affectedRows === 0)
      this.refuse('it did not find its key, which has another owner or is in another database', CHECK_OPTION);
    return { affectedRows };
  }

  protected async sendCommit(): Promise<void> {
    await this.end!();
  }

  protected async sendRollback(): Promise<void> {
    // A handler may have turned the error of a deadlock into a 4xx, which must not be stored.
    if (this.token && !this.committing)
      await atMost(DEADLINE_MS, this.removeToken(false)).catch(() => undefined);
    if (this.end) await atMost(DEADLINE_MS, this.end(this.failure)).catch(() => undefined);
  }

  private async open(step: string): Promise<AsyncResource> {
    const opened = await new Promise<AsyncResource>((resolve, reject) => {
      const work = (handle: object, run: Run) =>
        new Promise<void>((commit, rollBack) => {
          // An ORM that retries would call this again, but the handler has run.
          if (this.end || this.failure)
            throw this.failure ?? new Error('The transaction cannot be run again');
          const context = new AsyncResource('onceover.transaction');
          this.handle = guarded(handle, () => this.assertUsable());
          this.run = context.bind((text: string) => this.enter(async () => untraced(() => run(text))));
          this.end = (error) => {
            if (error) rollBack(error);
            else commit();
            return supplied;
          };
          resolve(context);
        });
      const supplied: Promise<unknown> = (async () => this.settings.transaction!(work as never))();
      supplied.then(() => reject(new Error('The transaction option did not call its work')), reject);
    });
    // The name is the same on every attempt, so the next one finds a token that was committed just before a crash.
    const name = sha256(`${this.owner.ownership?.id ?? randomUUID()} ${step}`);
    const token = sql`scope='' AND idempotency_key=${name}`;
    const insert = sql`
      INSERT IGNORE INTO ${this.keys}
        (scope, idempotency_key, fingerprint, execution_id, owner, state, resumable, created_at, lease_until, expires_at)
      VALUES ('', ${name}, '', '', '', 'completed', 0, ${NOW}, ${NOW}, ${fromNow(this.policy.retentionMs)})`;
    if ((await this.count(insert.text)) === 0) throw await this.refuseForGood(token);
    this.token = token;
    return opened;
  }

  /** Throws if the transaction has ended early. If the handler went on after a rollback, its statements committed by themselves. */
  private async removeToken(hasSucceeded: boolean): Promise<void> {
    const token = this.token!;
    const mayHaveGoneOn = hasSucceeded || (await this.didLastStatementSucceed());
    const isCommitted = (await this.database.rows(sql`SELECT 1 FROM ${this.keys} WHERE ${token}`)).length > 0;
    if (!isCommitted && (await this.count(sql`DELETE FROM ${this.keys} WHERE ${token}`.text)) > 0) return;
    throw (this.failure =
      isCommitted || mayHaveGoneOn
        ? await this.refuseForGood(token)
        : new Error('MySQL rolled the transaction back'));
  }

  /** This fails on a driver that prepares every statement. It then gives false, so that a deadlock is retried. */
  private async didLastStatementSucceed(): Promise<boolean> {
    return this.run!(failIf(sql`@@error_count>0`).text).then(
      () => true,
      () => false,
    );
  }

  private async refuseForGood(token: Sql): Promise<Error> {
    const refusal = this.refuse(
      'its transaction ended early, and some of its writes may have committed. Its key will not run again by itself',
      "Let a deadlock's error pass, and leave COMMIT and DDL out",
    );
    await this.database.run(async (session) => {
      await this.owner.setResumable?.(session, false);
      await session.write(sql`DELETE FROM ${this.keys} WHERE ${token}`);
    });
    return refusal;
  }

  private async count(text: string): Promise<number> {
    let rows: unknown;
    try {
      rows = await this.run!(text);
    } catch (error) {
      // An ORM's own message may quote the statement, and so the response.
      const cause = (error as Error).cause ?? error;
      if (!isMissingTable(cause)) throw this.fail(new Error(describeError(cause)));
      throw this.refuse('its transaction is in another database', CHECK_OPTION);
    }
    if (typeof rows === 'bigint' || Number.isInteger(rows)) return Number(rows);
    throw this.refuse('it got no row count for a statement of ours', CHECK_OPTION);
  }

  private assertUsable(): void {
    this.assertAlive();
    if (this.committing)
      throw new Error(`${this.policy.handler} used its transaction after the end. Await that work`);
  }
}

/** Some ORMs let a handle outlive its transaction, and its statements would then commit by themselves. */
function guarded(handle: object, check: () => void): object {
  return new Proxy(handle, {
    get(_handle, name) {
      check();
      const member: unknown = Reflect.get(handle, name);
      // Methods need the real object for their private fields.
      const apply = (method: () => unknown, _this: unknown, args: []) => method.apply(handle, args);
      return typeof member === 'function' ? new Proxy(member as () => unknown, { apply }) : member;
    },
  });
}
