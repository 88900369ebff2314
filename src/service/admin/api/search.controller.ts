import { Body, Controller, HttpCode, Post } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { invalidRequest } from '../../platform/api/api-error.js';
import { formsOf } from '../../verification/identifier-forms.js';
import { SearchDto, SearchRequestDto } from '../dto/search.dto.js';
import { Explainer } from '../explain/explainer.js';
import { TimeLimit } from '../time-limit.js';
import { RequiresAdminToken, SCAN_MS } from './admin.guard.js';

@Controller('admin/search')
@RequiresAdminToken()
export class SearchController {
  constructor(private readonly explainer: Explainer) {}

  @Post()
  @HttpCode(200)
  @ApiOperation({
    summary: "Explain a call, or find a person's stored calls",
    description: `It changes nothing, and is a POST to keep identifiers out of URLs. It reads for about ${SCAN_MS / 1000} s at most.`,
  })
  @ApiOkResponse({ description: 'What was found.', type: SearchDto })
  async search(@Body() body: SearchRequestDto): Promise<SearchDto> {
    const { call, identifier, account, country, kind, cursor } = body;
    const limit = new TimeLimit(SCAN_MS);
    if (call !== undefined && (identifier ?? country ?? kind ?? cursor) === undefined) {
      const { matches, more, complete } = await this.explainer.search(call, account, limit);
      return { matches, complete: complete && !more, next_cursor: null };
    }
    if (identifier === undefined || call !== undefined) {
      throw invalidRequest('give either call, or identifier with any of country, kind and cursor');
    }
    const found = await this.explainer.searchIdentifier(formsOf(identifier, body), body, limit);
    return {
      matches: found.matches,
      complete: !found.cursor && found.unreadable === 0,
      next_cursor: found.cursor ?? null,
    };
  }
}
