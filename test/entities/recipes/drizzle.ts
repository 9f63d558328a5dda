import { bigint, pgTable, text } from 'drizzle-orm/pg-core';
import type { IdGenService } from 'nestjs-idgen';

export function ordersTable(ids: IdGenService) {
  return pgTable('orders', {
    id: bigint({ mode: 'bigint' })
      .primaryKey()
      .$defaultFn(() => BigInt(ids.nextSync('event'))),
    sku: text().notNull().unique(),
    note: text(),
  });
}
