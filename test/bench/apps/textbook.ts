import { createHash } from 'node:crypto';
import { ConflictException, Injectable, type CallHandler, type ExecutionContext } from '@nestjs/common';
import { concatMap, of } from 'rxjs';
import { DataSource, EntitySchema } from 'typeorm';

interface TextbookRecord {
  scope: string;
  key: string;
  fingerprint: string;
  response: string | null;
  expiresAt: Date;
}

export const TextbookKey = new EntitySchema<TextbookRecord>({
  name: 'textbook_keys',
  columns: {
    scope: { type: 'varchar', length: 64, primary: true },
    key: { type: 'varchar', length: 191, primary: true },
    fingerprint: { type: 'char', length: 64 },
    response: { type: 'mediumtext', nullable: true },
    expiresAt: { type: 'datetime' },
  },
  indices: [{ columns: ['expiresAt'] }],
});

export function newRecord(scope: string, key: string, payload: unknown): TextbookRecord {
  const fingerprint = createHash('sha256').update(JSON.stringify(payload)).digest('hex');
  return { scope, key, fingerprint, response: null, expiresAt: new Date(Date.now() + 30 * 86_400_000) };
}

/** The usual SQL design: one insert before the handler and one update after it, each its own commit. */
@Injectable()
export class TextbookInterceptor {
  constructor(private readonly dataSource: DataSource) {}

  async intercept(context: ExecutionContext, next: CallHandler) {
    const { headers, url, body } = context.switchToHttp().getRequest();
    const records = this.dataSource.getRepository(TextbookKey);
    const record = newRecord(headers['x-account'], headers['idempotency-key'], [url, body]);
    const where = { scope: record.scope, key: record.key };
    try {
      await records.insert(record);
    } catch (error) {
      if ((error as { code?: string }).code !== 'ER_DUP_ENTRY') throw error;
      const earlier = await records.findOneByOrFail(where);
      if (earlier.fingerprint !== record.fingerprint || !earlier.response) throw new ConflictException();
      return of(JSON.parse(earlier.response));
    }
    return next.handle().pipe(
      concatMap(async (result) => {
        await records.update(where, { response: JSON.stringify(result) });
        return result;
      }),
    );
  }
}
