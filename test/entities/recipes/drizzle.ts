import { customType, pgTable, text } from 'drizzle-orm/pg-core';
import type { IdGen } from 'nestjs-idgen/core';

export const idColumn = customType<{ data: bigint }>({
  dataType: () => 'bigint',
  fromDriver(value) {
    if (typeof value === 'number' && !Number.isSafeInteger(value)) throw new Error('An ID was rounded.');
    return BigInt(String(value));
  },
});

export function ordersTable(ids: IdGen) {
  return pgTable('orders', {
    id: idColumn()
      .primaryKey()
      .$defaultFn(() => BigInt(ids.nextSync('event'))),
    sku: text().notNull().unique(),
    note: text(),
  });
}
