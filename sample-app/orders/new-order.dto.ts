import { ApiProperty, ApiPropertyOptional } from '@nestjs/swagger';
import { Transform } from 'class-transformer';
import { IsBoolean, IsInt, Length, Matches, Max, Min } from 'class-validator';
import { IsCompanyId } from '../companies/companies.dto.js';

export class NewOrder {
  @ApiProperty({ example: 'tea', minLength: 1, maxLength: 200 })
  @Transform(({ value }) => (typeof value === 'string' ? value.trim() : value))
  @Length(1, 200, { message: 'item must be text of 1 to 200 characters' })
  // PostgreSQL cannot store a NUL or half a surrogate pair.
  @Matches(/^[^\p{Cc}\p{Cs}]*$/u, { message: 'item must be one line of text' })
  @Matches(/[^\s\p{Default_Ignorable_Code_Point}\u2800]/u, { message: 'item must not be blank' })
  item!: string;

  @ApiPropertyOptional({ type: 'integer', default: 1, minimum: 1, maximum: 1_000_000 })
  // A form sends its numbers as text.
  @Transform(({ value }) => (typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value))
  @IsInt()
  @Min(1)
  @Max(1_000_000)
  quantity: number = 1;

  @ApiPropertyOptional({ default: 'shop' })
  @IsCompanyId()
  companyId: string = 'shop';

  @ApiPropertyOptional({
    default: false,
    description: 'A draft gets its invoice number when it is made final',
  })
  @Transform(({ value }) => (value === 'true' || value === 'false' ? value === 'true' : value))
  @IsBoolean()
  draft: boolean = false;
}
