import { Controller, Get, Param, Post } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { IdGenService, ParseIdPipe } from 'nestjs-idgen';
import { DecodedId, NewId, StrategyParam } from './ids.dto.js';

@Controller('ids')
export class IdsController {
  constructor(private readonly ids: IdGenService) {}

  @Post(':strategy')
  @ApiOperation({ summary: 'Make an ID with a strategy' })
  @ApiCreatedResponse({ type: NewId })
  async make(@Param() { strategy }: StrategyParam): Promise<NewId> {
    return { id: await this.ids.next(strategy) };
  }

  @Get(':id')
  @ApiOperation({ summary: "Decode an order's ID, or any ordered or snowflake ID" })
  @ApiOkResponse({ type: DecodedId })
  decode(@Param('id', ParseIdPipe) id: string): DecodedId {
    const { timestamp, date, shard, host, sequence } = this.ids.parseId(id);
    const { timeBits, shardBits, sequenceBits } = this.ids.layout;
    const bits = { time: timeBits, shard: shardBits, sequence: sequenceBits };
    return { id, timestamp, date: date.toISOString(), shard, host, sequence, bits };
  }
}
