import { Controller, Get } from '@nestjs/common';
import { ApiOkResponse, ApiOperation, ApiProperty, ApiTags } from '@nestjs/swagger';
import { IdempotencyService } from '../../index.js';
import { Database } from '../../shared/mysql/database.js';
import { ApiError } from './api/api-error.js';
import { ApiErrors } from './openapi/decorators.js';

class HealthDto {
  @ApiProperty({ type: String, enum: ['ok'] })
  status!: 'ok';
}

@Controller('health')
@ApiTags('Health')
export class HealthController {
  constructor(
    private readonly database: Database,
    private readonly idempotency: IdempotencyService,
  ) {}

  @Get('live')
  @ApiOperation({ summary: 'Whether the process is up', security: [] })
  @ApiOkResponse({ description: 'It is.', type: HealthDto })
  isLive(): HealthDto {
    return { status: 'ok' };
  }

  @Get('ready')
  @ApiOperation({ summary: 'Whether MySQL is answering and no shutdown has begun', security: [] })
  @ApiOkResponse({ description: 'It is.', type: HealthDto })
  @ApiErrors('idempotency_store_unavailable')
  async isReady(): Promise<HealthDto> {
    if (this.idempotency.isShuttingDown)
      throw new ApiError('idempotency_store_unavailable', 'The server is shutting down.');
    await this.database.ping();
    return { status: 'ok' };
  }
}
