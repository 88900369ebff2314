import { isAscii } from 'node:buffer';
import { applyDecorators, type Type } from '@nestjs/common';
import { ApiExtraModels, ApiOkResponse, getSchemaPath } from '@nestjs/swagger';
import { stringify } from 'csv-stringify/sync';
import type { FastifyReply } from 'fastify';

export function wantsCsv(reply: FastifyReply, format: string | undefined): boolean {
  return format ? format === 'csv' : /^text\/csv\b/i.test(reply.request.headers.accept ?? '');
}

/** Text that people chose, written so that a spreadsheet takes it for no formula. */
export function asTextCell(text: string): string {
  // Where cells end at a semicolon or a tab, quotes in mid-line protect nothing, so what follows one starts a cell too.
  return text.replace(/^(?=\s)|(?<=^|[;\t\r\n])(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])/g, "'");
}

export function csvRows<Row>(columns: readonly (keyof Row & string)[], rows: Row[], header = false): string {
  // Some locales split cells at a semicolon or a tab.
  const quoted_match = /[;\t\r\n]/;
  return stringify(rows, {
    header,
    columns,
    record_delimiter: 'windows',
    quoted_match,
    cast: { boolean: String },
  });
}

/** Sets the reply's headers, and returns its body, or the start of it if there is `more`. */
export function csvFile<Row>(
  reply: FastifyReply,
  name: string,
  columns: readonly (keyof Row & string)[],
  rows: Row[],
  more = false,
): string {
  reply.type('text/csv; charset=utf-8').header('content-disposition', `attachment; filename="${name}.csv"`);
  const text = csvRows(columns, rows, true);
  // Excel reads UTF-8 only after a byte order mark.
  return isAscii(Buffer.from(text)) && !more ? text : `\ufeff${text}`;
}

export function ApiJsonOrCsv(Dto: Type, description: string) {
  return applyDecorators(
    ApiExtraModels(Dto),
    ApiOkResponse({
      description,
      content: {
        'application/json': { schema: { $ref: getSchemaPath(Dto) } },
        'text/csv': { schema: { type: 'string' } },
      },
    }),
  );
}
