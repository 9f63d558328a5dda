import { ApiProperty } from '@nestjs/swagger';
import { Exclude } from 'class-transformer';
import { GeneratedId } from 'nestjs-idgen';
import { ApiId } from 'nestjs-idgen/swagger';
import { Column, Entity, JoinColumn, ManyToOne, PrimaryColumn } from 'typeorm';
import { Company } from '../companies/company.entity.js';

@Entity('sample_orders')
export class Order {
  // The column holds a number that grows with time. The property, and so the API, has opaque text.
  @ApiId('order')
  @PrimaryColumn('bigint')
  @GeneratedId('order')
  id!: string;

  @ApiId('orderCode', { description: 'Short enough to read out on the phone' })
  @Column('text')
  @GeneratedId('orderCode')
  code!: string;

  @ApiProperty({ type: String, nullable: true, example: 'INV-2027-00001', description: 'A draft has none' })
  @Column('text', { nullable: true })
  @GeneratedId('invoice', {
    as: 'string',
    when: (order: Order) => !order.draft,
    scope: (order: Order) => order.companyId,
    series: (order: Order) => order.company.series,
  })
  invoice!: string | null;

  @ApiProperty()
  @Column('boolean')
  draft!: boolean;

  @ApiProperty({ example: 'tea' })
  @Column('text')
  item!: string;

  @ApiProperty({ example: 2 })
  @Column('integer')
  quantity!: number;

  @ApiProperty({ example: 'shop' })
  @Column('text', { name: 'company_id' })
  companyId!: string;

  @Exclude()
  @ManyToOne(() => Company)
  @JoinColumn({ name: 'company_id' })
  company!: Company;

  @Exclude()
  @Column('text', { name: 'idempotency_key', nullable: true })
  idempotencyKey!: string | null;
}
