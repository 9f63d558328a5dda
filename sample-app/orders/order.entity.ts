import { ApiProperty } from '@nestjs/swagger';
import { GeneratedId } from 'nestjs-idgen';
import { Column, Entity, PrimaryColumn } from 'typeorm';

@Entity('sample_orders')
export class Order {
  // The column holds a number that grows with time. The property, and so the API, has opaque text.
  @ApiProperty({ example: 'ord_5M2T8QX0C7ZKD4HW9RBN3VJE6A' })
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
