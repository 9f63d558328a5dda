import { Injectable, NotFoundException, UnprocessableEntityException } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { IdGenService } from 'nestjs-idgen';
import { LessThan, Repository } from 'typeorm';
import { CompaniesService } from '../companies/companies.service.js';
import { REQUEST_TIMEOUT_MS } from '../errors.interceptor.js';
import type { NewOrder } from './new-order.dto.js';
import { Order } from './order.entity.js';

export const PAGE_SIZE = 50;

@Injectable()
export class OrdersService {
  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly companies: CompaniesService,
    private readonly ids: IdGenService,
  ) {}

  async place(wanted: NewOrder, idempotencyKey?: string): Promise<Order> {
    const deadline = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const earlier = await this.placedBefore(wanted, idempotencyKey);
    if (earlier) return earlier;

    const company = await this.companies.read(wanted.companyId);
    // These wait for Redis. Inside the transaction, an outage of Redis would tie up all of the database's connections.
    const [id, code] = await Promise.all([this.ids.next('order'), this.ids.next('orderCode')]);
    const order = this.orders.create({ ...wanted, id, code, company, idempotencyKey, invoice: null });
    try {
      // Unless it is a draft, its invoice number is drawn in this transaction, so a failure gives it back.
      await this.orders.manager.transaction(async (manager) => {
        await manager.insert(Order, order);
        // A client that has been told 503 must not find its order stored later.
        deadline.throwIfAborted();
      });
      return order;
    } catch (error) {
      // Of two requests with one key, the table lets only the first in.
      const isSecond = (error as { constraint?: string }).constraint === 'one_order_per_key';
      const first = isSecond && (await this.placedBefore(wanted, idempotencyKey));
      if (first) return first;
      throw error;
    }
  }

  /** `save` draws the number. A second request gets the number of the first. */
  finalize(id: string): Promise<Order> {
    return this.orders.manager.transaction(async (manager) => {
      const order = await manager.findOne(Order, { where: { id }, relations: { company: true } });
      if (!order) throw new NotFoundException(`There is no order ${id}`);
      order.draft = false;
      return manager.save(order);
    });
  }

  /** The stored numbers grow with time, so the key alone sorts and pages the table. */
  list(before?: string): Promise<Order[]> {
    const where = before === undefined ? {} : { id: LessThan(before) };
    return this.orders.find({ where, order: { id: 'DESC' }, take: PAGE_SIZE });
  }

  async read(by: 'id' | 'code', value: string): Promise<Order> {
    const order = await this.orders.findOneBy({ [by]: value });
    if (!order) throw new NotFoundException(`There is no order ${value}`);
    return order;
  }

  private async placedBefore(wanted: NewOrder, idempotencyKey?: string): Promise<Order | null> {
    if (idempotencyKey === undefined) return null;
    const order = await this.orders.findOneBy({ companyId: wanted.companyId, idempotencyKey });
    if (!order) return null;
    // A draft may have been made final since, but not the other way round.
    if (order.item !== wanted.item || order.quantity !== wanted.quantity || (order.draft && !wanted.draft))
      throw new UnprocessableEntityException('This Idempotency-Key belongs to another order.');
    return order;
  }
}
