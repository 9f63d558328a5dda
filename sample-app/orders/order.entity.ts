import { ApiProperty } from '@nestjs/swagger';
import { GeneratedId } from 'nestjs-idgen';
import { Column, Entity, PrimaryColumn } from 'typeorm';

@Entity('sample_orders')
export class Order {
  @ApiProperty({ example: '1589069132723232772' })
  @PrimaryColumn('bigint')
  @GeneratedId('order')
  id!: string;

  @ApiProperty({ example: 'INV-20270102-000001' })
  @Column('text')
  @GeneratedId('invoice')
  invoice!: string;

  @ApiProperty({ example: 'tea' })
  @Column('text')
  item!: string;

  @ApiProperty({ example: 2 })
  @Column('integer')
  quantity!: number;
}
