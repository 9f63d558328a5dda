import { Injectable, type OnModuleInit } from '@nestjs/common';
import { DataSource } from 'typeorm';

/** Each runs once in a database, in this order. Add to the list, and change none that has run. */
const MIGRATIONS = [
  `CREATE TABLE IF NOT EXISTS sample_orders (
     id bigint PRIMARY KEY,
     invoice text NOT NULL UNIQUE,
     item text NOT NULL,
     quantity integer NOT NULL
   )`,
  `CREATE TABLE sample_companies (id text PRIMARY KEY, series jsonb NOT NULL)`,
  `INSERT INTO sample_companies VALUES ('shop', '{"pattern": ""}')`,
  `ALTER TABLE sample_orders
     ADD code text UNIQUE,
     ADD draft boolean NOT NULL DEFAULT false,
     ADD company_id text REFERENCES sample_companies,
     ADD idempotency_key text,
     ALTER invoice DROP NOT NULL,
     DROP CONSTRAINT sample_orders_invoice_key,
     ADD CONSTRAINT one_order_per_invoice UNIQUE (company_id, invoice),
     ADD CONSTRAINT one_order_per_key UNIQUE (company_id, idempotency_key),
     ADD CONSTRAINT numbered_when_final CHECK (draft = (invoice IS NULL))`,
];

@Injectable()
export class Schema implements OnModuleInit {
  constructor(private readonly database: DataSource) {}

  /** Copies that start together take turns: `synchronize` and `migrationsRun` both fail in that race. */
  async onModuleInit(): Promise<void> {
    await this.database.transaction(async (manager) => {
      await manager.query(`SELECT pg_advisory_xact_lock(hashtext('sample_orders'))`);
      await manager.query('CREATE TABLE IF NOT EXISTS sample_migrations (step integer PRIMARY KEY)');
      const done = await manager.query<unknown[]>('SELECT step FROM sample_migrations');
      for (const [step, sql] of [...MIGRATIONS.entries()].slice(done.length)) {
        await manager.query(sql);
        await manager.query('INSERT INTO sample_migrations VALUES ($1)', [step]);
      }
    });
  }
}
