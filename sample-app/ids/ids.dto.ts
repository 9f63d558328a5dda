import { ApiProperty, ApiPropertyOptional } from '@nestjs/swagger';
import { IsIn } from 'class-validator';
import { SHOWCASE } from './showcase.js';

const STRATEGIES = [...Object.keys(SHOWCASE), 'code'];

export class StrategyParam {
  @ApiProperty({ enum: STRATEGIES })
  @IsIn(STRATEGIES)
  strategy!: string;
}

export class NewId {
  @ApiProperty() id!: string;
}

export class BitWidths {
  @ApiProperty() time!: number;
  @ApiProperty() shard!: number;
  @ApiProperty() sequence!: number;
}

export class DecodedId extends NewId {
  @ApiProperty({ enum: ['ordered', 'timestamp'], description: 'A snowflake ID reads as an ordered one' })
  strategy!: string;
  @ApiProperty({ description: 'Unix time in milliseconds' }) timestamp!: number;
  @ApiProperty({ format: 'date-time' }) date!: string;
  @ApiProperty() shard!: number;
  @ApiProperty({ description: 'The host that the shard belongs to' }) host!: number;
  @ApiProperty() sequence!: number;
  @ApiPropertyOptional({ description: 'How many bits each part of an ordered ID takes' }) bits?: BitWidths;
}
