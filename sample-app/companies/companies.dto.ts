import { ApiProperty, ApiPropertyOptional } from '@nestjs/swagger';
import { Allow, IsString, Matches } from 'class-validator';
import type { AuditReport, SeriesOptions } from 'nestjs-idgen';

export function IsCompanyId(): PropertyDecorator {
  return Matches(/^[a-z\d-]{1,40}$/, {
    message: '$property must be 1 to 40 small letters, digits or hyphens',
  });
}

export class CompanyParam {
  @ApiProperty({ example: 'shop' })
  @IsCompanyId()
  company!: string;
}

/** How a company numbers its invoices. The module checks the values, and says what to change. */
export class Series implements SeriesOptions {
  @ApiProperty({ example: 'A/{FY:2}-{FYE:2}/{seq:3}', description: 'Empty for the standard pattern' })
  @IsString()
  pattern!: string;

  @ApiPropertyOptional({ example: 'Asia/Kolkata' })
  @Allow()
  timeZone?: string;

  @ApiPropertyOptional({ example: '04-01' })
  @Allow()
  fiscalYearStart?: string;

  @ApiPropertyOptional({ example: '1', description: 'The first number of each period' })
  @Allow()
  start?: string;
}

export class Preview {
  @ApiProperty({ example: 'A/26-27/001' }) next!: string;
}

class Stretch {
  @ApiProperty() from!: string;
  @ApiProperty() to!: string;
}

export class Audit implements AuditReport {
  @ApiProperty({ type: [Stretch], description: 'Issued, and on no order' }) missing!: Stretch[];
  @ApiProperty({ type: [String], description: 'On more than one order' }) repeated!: string[];
  @ApiProperty({ type: [String], description: 'On an order, and never issued' }) foreign!: string[];
}
