import { Controller, Get } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';

@Controller('health')
export class HealthController {
  constructor(private readonly database: Database) {}

  @Get('live')
  live() {
    return { status: 'ok' };
  }

  @Get('ready')
  async ready() {
    await this.database.ping();
    return { status: 'ok' };
  }
}
