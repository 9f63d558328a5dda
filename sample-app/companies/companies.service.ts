import { Injectable, NotFoundException } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { type AuditReport, IdGenService } from 'nestjs-idgen';
import { MoreThan, Repository } from 'typeorm';
import { Order } from '../orders/order.entity.js';
import type { Series } from './companies.dto.js';
import { Company } from './company.entity.js';

const ROWS_PER_QUERY = 1000;

@Injectable()
export class CompaniesService {
  constructor(
    @InjectRepository(Company) private readonly companies: Repository<Company>,
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly ids: IdGenService,
  ) {}

  async read(id: string): Promise<Company> {
    const company = await this.companies.findOneBy({ id });
    if (!company) throw new NotFoundException(`There is no company ${id}`);
    return company;
  }

  /** Takes no number. It refuses a series that is wrong, or that could repeat one of the company's numbers. */
  preview(id: string, series: Series): Promise<string> {
    return this.ids.peek('invoice', { scope: id, series });
  }

  async store(id: string, series: Series): Promise<Company> {
    await this.preview(id, series);
    await this.companies.upsert({ id, series }, ['id']);
    return { id, series };
  }

  async audit(id: string): Promise<AuditReport> {
    const { series } = await this.read(id);
    return this.ids.audit('invoice', this.invoicesOf(id), { scope: id, series });
  }

  /** Reads only when the audit asks. A list that was read beforehand would lack the orders placed since. */
  private async *invoicesOf(companyId: string): AsyncGenerator<string> {
    for (let last: string | undefined = ''; last !== undefined;) {
      const page: Order[] = await this.orders.find({
        where: { companyId, invoice: MoreThan(last) },
        order: { invoice: 'ASC' },
        take: ROWS_PER_QUERY,
      });
      const invoices = page.flatMap(({ invoice }) => invoice ?? []);
      yield* invoices;
      last = invoices.at(-1);
    }
  }
}
