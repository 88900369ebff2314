import {
  Body,
  Controller,
  DefaultValuePipe,
  Get,
  HttpCode,
  Param,
  Post,
  UseInterceptors,
} from '@nestjs/common';
import { ApiBody, ApiCreatedResponse, ApiOkResponse, ApiOperation, ApiParam } from '@nestjs/swagger';
import { Idempotent } from '../../../index.js';
import { DtoPipe } from '../../platform/api/validation.pipe.js';
import { ApiWriteErrors } from '../../platform/openapi/decorators.js';
import { parseKeyName } from '../actions/inputs.js';
import { KeyActions } from '../actions/key-actions.js';
import { ACCOUNT_PARAM, parsed } from '../dto/fields.js';
import {
  ApiKeyDto,
  ApiKeysDto,
  IssuedKeyDto,
  NewKeyDto,
  RevocationDto,
  RotatedKeyDto,
  RotationDto,
} from '../dto/key.dto.js';
import { ADMIN_WRITES, RequestActor, RequiresAdminToken } from './admin.guard.js';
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
  @Idempotent(ADMIN_WRITES)
  @UseInterceptors(NewKeyInterceptor)
  @ApiOperation({ summary: 'Give an account one more API key' })
  @ApiParam(ACCOUNT_PARAM)
  @ApiCreatedResponse({ description: 'The new key.', type: IssuedKeyDto })
  @ApiWriteErrors()
  @ApiBody({ type: NewKeyDto, required: false })
  issueKey(
    @RequestActor() actor: string,
    @Param('id') account: string,
    @Body(new DefaultValuePipe({}), new DtoPipe(NewKeyDto)) { name, test }: NewKeyDto,
  ): Promise<IssuedKeyDto> {
    return this.keys.issue(actor, account, { name: parsed('name', parseKeyName, name), test });
  }

  @Post('keys/rotate')
  @Idempotent(ADMIN_WRITES)
  @UseInterceptors(NewKeyInterceptor)
  @ApiOperation({ summary: 'Issue a new API key, and revoke the old one' })
  @ApiCreatedResponse({ description: 'The new key.', type: RotatedKeyDto })
  @ApiWriteErrors('api_key_revoked')
  rotateKey(
    @RequestActor() actor: string,
    @Body(new DtoPipe(RotationDto)) { key, grace_s = 0 }: RotationDto,
  ): Promise<RotatedKeyDto> {
    return this.keys.rotate(actor, key, grace_s * 1000);
  }

  @Post('keys/revoke')
  @HttpCode(200)
  @Idempotent(ADMIN_WRITES)
  @ApiOperation({ summary: 'Stop an API key on every instance, within 5 seconds' })
  @ApiOkResponse({ description: 'The key.', type: ApiKeyDto })
  @ApiWriteErrors()
  revokeKey(
    @RequestActor() actor: string,
    @Body(new DtoPipe(RevocationDto)) { key }: RevocationDto,
  ): Promise<ApiKeyDto> {
    return this.keys.revoke(actor, key);
  }
}
