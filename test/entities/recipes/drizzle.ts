import { customType, pgTable, text } from 'drizzle-orm/pg-core';
import type { IdGen } from 'nestjs-idgen/core';

export const idColumn = (ids: IdGen, tag: string) =>
  customType<{ data: string; driverData: string | number }>({
    dataType: () => 'bigint',
    toDriver: (id) => ids.decode(id, tag),
    fromDriver: (stored) => ids.encode(stored, tag),
  })();

export function ordersTable(ids: IdGen) {
  return pgTable('orders', {
    id: idColumn(ids, 'event')
      .primaryKey()
      .$defaultFn(() => ids.nextSync('event')),
    sku: text().notNull().unique(),
    note: text(),
  });
}
