import type { ResultSetHeader } from 'mysql2';
import { joined, type Sql } from './sql.js';

/** Runs statements on one connection. */
export abstract class Session {
  protected abstract query(text: string): Promise<unknown>;

  rows<Row>(statement: Sql): Promise<Row[]> {
    return this.query(statement.text) as Promise<Row[]>;
  }

  /** Resolves to the number of rows that the statement matched. */
  async write(statement: Sql): Promise<number> {
    return ((await this.query(statement.text)) as ResultSetHeader).affectedRows;
  }

  /** The rows of each statement, in one round trip. It needs a DataSource with `multipleStatements`. */
  async rowsOfEach(statements: readonly Sql[]): Promise<unknown[][]> {
    const results = await this.query(joined(statements, ';').text);
    return (statements.length === 1 ? [results] : results) as unknown[][];
  }

  /** The last writes of a transaction. They share a round trip, so locks are held for less time. */
  async writeLast(statements: readonly Sql[]): Promise<void> {
    await this.rowsOfEach(statements);
  }
}

/** Runs statements inside the transaction of a TypeORM `EntityManager`, or of whatever has its `query`. */
export class ManagerSession extends Session {
  constructor(private readonly manager: { query(text: string): Promise<unknown> }) {
    super();
  }

  protected query(text: string): Promise<unknown> {
    return this.manager.query(text);
  }
}
