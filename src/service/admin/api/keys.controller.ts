import { Body, Controller, Get, HttpCode, Param, Post, UseInterceptors } from '@nestjs/common';
import { ApiBody, ApiCreatedResponse, ApiOkResponse, ApiOperation, ApiParam } from '@nestjs/swagger';
import { KeyActions } from '../actions/key-actions.js';
import { ACCOUNT_PARAM } from '../dto/fields.js';
import {
  ApiKeyDto,
  ApiKeysDto,
  IssuedKeyDto,
  NewKeyDto,
  RevocationDto,
  RotatedKeyDto,
  RotationDto,
} from '../dto/key.dto.js';
import { AdminWrite, RequestActor, RequiresAdminToken } from './admin.guard.js';
import { NewKeyInterceptor } from './new-key.interceptor.js';

/** A key is named in the body, because a path would put it in proxies' logs. */
@Controller('admin')
@RequiresAdminToken()
export class KeysController {
  constructor(private readonly keys: KeyActions) {}

  @Get('accounts/:id/keys')
  @ApiOperation({ summary: "List an account's API keys" })
  @ApiParam(ACCOUNT_PARAM)
  @ApiOkResponse({ description: 'Oldest first.', type: ApiKeysDto })
  async listKeys(@Param('id') account: string): Promise<ApiKeysDto> {
    return { keys: await this.keys.list(account) };
  }

  @Post('accounts/:id/keys')
  @AdminWrite('Give an account one more API key')
  @UseInterceptors(NewKeyInterceptor)
  @ApiParam(ACCOUNT_PARAM)
  @ApiCreatedResponse({ description: 'The new key.', type: IssuedKeyDto })
  @ApiBody({ type: NewKeyDto, required: false })
  issueKey(@RequestActor() actor: string, @Param('id') account: string, @Body() body: NewKeyDto) {
    return this.keys.issue(actor, account, body);
  }

  @Post('keys/rotate')
  @AdminWrite('Issue a new API key, and revoke the old one', 'api_key_revoked')
  @UseInterceptors(NewKeyInterceptor)
  @ApiCreatedResponse({ description: 'The new key.', type: RotatedKeyDto })
  rotateKey(@RequestActor() actor: string, @Body() { key, grace_s = 0 }: RotationDto) {
    return this.keys.rotate(actor, key, grace_s * 1000);
  }

  @Post('keys/revoke')
  @HttpCode(200)
  @AdminWrite('Stop an API key on every instance, within 5 seconds')
  @ApiOkResponse({ description: 'The key.', type: ApiKeyDto })
  revokeKey(@RequestActor() actor: string, @Body() { key }: RevocationDto) {
    return this.keys.revoke(actor, key);
  }
}
