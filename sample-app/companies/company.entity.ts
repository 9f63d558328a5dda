import { ApiProperty } from '@nestjs/swagger';
import { Column, Entity, PrimaryColumn } from 'typeorm';
import { Series } from './companies.dto.js';

@Entity('sample_companies')
export class Company {
  // It is the scope of the company's invoices, so it never changes.
  @ApiProperty({ example: 'shop' })
  @PrimaryColumn('text')
  id!: string;

  @ApiProperty()
  @Column('jsonb')
  series!: Series;
}
