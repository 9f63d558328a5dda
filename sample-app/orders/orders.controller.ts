import { Body, Controller, Get, NotFoundException, Param, Post, Query } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation, ApiQuery } from '@nestjs/swagger';
import { InjectRepository } from '@nestjs/typeorm';
import { ParseIdPipe } from 'nestjs-idgen';
import { LessThan, Repository } from 'typeorm';
import { ApiError } from '../api-errors.js';
import { NewOrder } from './new-order.dto.js';
import { Order } from './order.entity.js';

const PAGE_SIZE = 50;

@Controller('orders')
@ApiError(503, 'Redis or the database is away')
export class OrdersController {
  constructor(@InjectRepository(Order) private readonly orders: Repository<Order>) {}

  @Post()
  @ApiOperation({ summary: 'Place an order' })
  @ApiCreatedResponse({ type: Order })
  @ApiError(400, 'The item or the quantity is wrong')
  async create(@Body() { item, quantity }: NewOrder): Promise<Order> {
    const order = this.orders.create({ item, quantity });
    // Fills both @GeneratedId fields. The invoice number is drawn in this transaction, so a failure gives it back.
    await this.orders.manager.transaction((manager) => manager.insert(Order, order));
    return order;
  }

  @Get()
  @ApiOperation({ summary: `List orders, newest first, ${PAGE_SIZE} at a time` })
  @ApiQuery({
    name: 'before',
    required: false,
    type: String,
    description: 'The last ID of the previous page',
  })
  @ApiOkResponse({ type: [Order] })
  @ApiError(400, "`before` is not an order's ID")
  list(@Query('before', ParseIdPipe.for('order', { optional: true })) before?: string): Promise<Order[]> {
    // The stored numbers grow with time, so the key alone sorts and pages the table.
    const where = before === undefined ? {} : { id: LessThan(before) };
    return this.orders.find({ where, order: { id: 'DESC' }, take: PAGE_SIZE });
  }

  @Get(':id')
  @ApiOperation({ summary: 'Read an order' })
  @ApiOkResponse({ type: Order })
  @ApiError(400, "It is not an order's ID")
  @ApiError(404, 'There is no order with this ID')
  async read(@Param('id', ParseIdPipe.for('order')) id: string): Promise<Order> {
    const order = await this.orders.findOneBy({ id });
    if (!order) throw new NotFoundException(`There is no order ${id}`);
    return order;
  }
}
