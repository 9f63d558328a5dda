import { Module } from '@nestjs/common';
import type { OnModuleInit } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { Order } from './order.entity.js';
import { OrdersController } from './orders.controller.js';

@Module({ imports: [TypeOrmModule.forFeature([Order])], controllers: [OrdersController] })
export class OrdersModule implements OnModuleInit {
  constructor(private readonly database: DataSource) {}

  /** Copies that start together take turns: both `synchronize` and a bare IF NOT EXISTS fail in that race. */
  async onModuleInit(): Promise<void> {
    await this.database.transaction(async (manager) => {
      await manager.query(`SELECT pg_advisory_xact_lock(hashtext('sample_orders'))`);
      await manager.query(`
        CREATE TABLE IF NOT EXISTS sample_orders (
          id bigint PRIMARY KEY,
          invoice text NOT NULL UNIQUE,
          item text NOT NULL,
          quantity integer NOT NULL
        )`);
    });
  }
}
