import { Body, Controller, HttpCode, Post } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { IdempotencyService } from '../../index.js';
import { isBulkKey } from '../../shared/bulk-key.js';
import { AccountId, RequiresApiKey } from '../accounts/api-key.guard.js';
import { MustBe } from '../catalog/index.js';
import { DtoPipe } from '../platform/api/validation.pipe.js';

/** One for each spelling of a row. */
const MAX_KEYS = 2;

class BulkKeysDto {
  @MustBe(
    `a list of up to ${MAX_KEYS} keys of onceover bulk`,
    (keys) =>
      Array.isArray(keys) &&
      keys.length <= MAX_KEYS &&
      keys.every((key) => typeof key === 'string' && isBulkKey(key)),
  )
  keys!: string[];
}

/**
 * Tells `onceover bulk` which rows version 0.1 has paid for. It is no public API. Such a key gives its identifier
 * away, so it comes in a body, which proxies do not log, and is only read.
 */
@Controller('v1/bulk')
@RequiresApiKey()
@ApiExcludeController()
export class BulkKeysController {
  constructor(private readonly idempotency: IdempotencyService) {}

  @Post('keys-in-use')
  @HttpCode(200)
  async findKeysInUse(
    @AccountId() scope: number,
    @Body(new DtoPipe(BulkKeysDto)) { keys }: BulkKeysDto,
  ): Promise<{ keys: string[] }> {
    const records = await this.idempotency.inspectMany(keys.map((key) => ({ scope, key })));
    const used = keys.filter((_, index) => records[index]);
    return { keys: used };
  }
}
