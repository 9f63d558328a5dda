// Compiled under `strict`, to show that the extension keeps the client's types.
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import type { IdGen } from 'nestjs-idgen/core';
import type { generatedIds } from 'nestjs-idgen/prisma';
import { PrismaClient as MySqlClient } from './mysql/client.js';
import { PrismaClient } from './postgresql/client.js';

export { Prisma } from './postgresql/client.js';

export const connect = {
  PostgreSQL: (connectionString: string, max = 10) =>
    new PrismaClient({ adapter: new PrismaPg({ connectionString, max }) }),
  MariaDB: (url: string, size?: number) =>
    new MySqlClient({ adapter: new PrismaMariaDb(size ? `${url}?connectionLimit=${size}` : url) }),
};

export async function typed(extension: typeof generatedIds, ids: IdGen): Promise<bigint | undefined> {
  const prisma = connect
    .PostgreSQL('')
    .$extends(
      extension(ids, { Order: 'order', Bill: { invoice: { tag: 'invoice', scope: (bill) => bill.branch } } }),
    );
  // @ts-expect-error A misspelt field is still an error.
  await prisma.order.create({ data: { skew: 'a' } });
  const order = await prisma.order.create({
    data: { sku: 'a', lines: { create: {} } },
    include: { lines: true },
  });
  return order.lines[0]?.key;
}
