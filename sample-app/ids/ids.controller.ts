import { Controller, Get, Param, Post } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { IdGenService } from 'nestjs-idgen';
import { ApiError } from '../api-errors.js';
import { Decoder } from './decoder.js';
import { DecodedId, NewId, StrategyParam } from './ids.dto.js';

@Controller('ids')
export class IdsController {
  constructor(
    private readonly ids: IdGenService,
    private readonly decoder: Decoder,
  ) {}

  @Post(':strategy')
  @ApiOperation({ summary: 'Make an ID with a strategy' })
  @ApiCreatedResponse({ type: NewId })
  @ApiError(400, 'There is no such strategy')
  @ApiError(503, 'Redis or the database is away')
  async make(@Param() { strategy }: StrategyParam): Promise<NewId> {
    return { id: await this.ids.next(strategy) };
  }

  @Get(':id')
  @ApiOperation({ summary: 'Decode an ordered, snowflake or timestamp ID' })
  @ApiOkResponse({ type: DecodedId })
  @ApiError(400, 'It is not such an ID, and the message says why')
  decode(@Param('id') id: string): DecodedId {
    return this.decoder.decode(id);
  }
}
