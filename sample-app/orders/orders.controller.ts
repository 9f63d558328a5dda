import {
  BadRequestException,
  Body,
  ClassSerializerInterceptor,
  Controller,
  Get,
  Headers,
  HttpCode,
  Param,
  Post,
  Query,
  UseInterceptors,
} from '@nestjs/common';
import { ApiCreatedResponse, ApiHeader, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { ApiId } from 'nestjs-idgen/swagger';
import { ApiError } from '../api-errors.js';
import { NewOrder } from './new-order.dto.js';
import { OrderCodePipe, OrderIdPipe } from './order-pipes.js';
import { Order } from './order.entity.js';
import { OrdersService, PAGE_SIZE } from './orders.service.js';

@Controller('orders')
@UseInterceptors(ClassSerializerInterceptor)
@ApiError(400, 'The request is malformed, and the message says how')
@ApiError(503, 'Redis or the database is away')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  @ApiOperation({ summary: 'Place an order' })
  @ApiHeader({
    name: 'Idempotency-Key',
    required: false,
    description: 'New for each order, such as a UUID. Sent again, it gives the order that is stored.',
  })
  @ApiCreatedResponse({ type: Order })
  @ApiError(404, 'There is no such company')
  @ApiError(422, "The key belongs to another order, or the company's series must be changed")
  place(@Body() wanted: NewOrder, @Headers('Idempotency-Key') key?: string): Promise<Order> {
    if (key !== undefined && !/^.{1,200}$/.test(key))
      throw new BadRequestException('Idempotency-Key must have 1 to 200 characters');
    return this.orders.place(wanted, key);
  }

  @Post(':id/finalize')
  @HttpCode(200)
  @ApiOperation({ summary: 'Give a draft its invoice number. A final order stays as it is.' })
  @ApiId('order', { param: 'id' })
  @ApiOkResponse({ type: Order })
  @ApiError(404, 'There is no order with this ID')
  @ApiError(422, "The company's series must be changed")
  finalize(@Param('id', OrderIdPipe) id: string): Promise<Order> {
    return this.orders.finalize(id);
  }

  @Get()
  @ApiOperation({ summary: `List orders, newest first, ${PAGE_SIZE} at a time` })
  @ApiId('order', { query: 'before', optional: true, description: 'The last ID of the previous page' })
  @ApiOkResponse({ type: [Order] })
  list(@Query('before', OrderIdPipe) before?: string): Promise<Order[]> {
    return this.orders.list(before);
  }

  @Get(':id')
  @ApiOperation({ summary: 'Read an order' })
  @ApiId('order', { param: 'id' })
  @ApiOkResponse({ type: Order })
  @ApiError(404, 'There is no order with this ID')
  read(@Param('id', OrderIdPipe) id: string): Promise<Order> {
    return this.orders.read('id', id);
  }

  @Get('by-code/:code')
  @ApiOperation({ summary: 'Find an order by its code, as a person types it' })
  @ApiOkResponse({ type: Order })
  @ApiError(404, 'There is no order with this code')
  find(@Param('code', OrderCodePipe) code: string): Promise<Order> {
    return this.orders.read('code', code);
  }
}
