import { PrismaPg } from '@prisma/adapter-pg';
import type { IdGenService } from 'nestjs-idgen';
import { PrismaClient } from './generated/client.js';
import { idHooks } from './recipe.js';

export function connect(connectionString: string, ids: IdGenService) {
  const client = new PrismaClient({ adapter: new PrismaPg({ connectionString }) });
  return client.$extends({ query: { order: idHooks('order', ids), line: idHooks('line', ids) } });
}
