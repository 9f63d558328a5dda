// Prisma 8 needs a newer Node than the tests do. This writes in each way, and prints what came back.
import * as builder from '@prisma/orm-postgres/contract-builder';
import postgres from '@prisma/orm-postgres/runtime';
import pg from 'pg';
import { fillIds } from './recipe.js';

const [url, core] = process.argv.slice(2);
const { defineContract, postgres15, postgresDriver, sql, type } = builder;
const requiredCapabilities = [...postgres15, ...postgresDriver];
const contract = defineContract({ requiredCapabilities }, ({ field, model, rel }) => {
  const id = () =>
    field
      .column(type.BigInt())
      .default(sql`NULL::bigint`)
      .id();
  const Order = model('Order', { fields: { id: id(), sku: field.column(type.String()).unique() } });
  const Line = model('Line', { fields: { id: id(), parent: field.column(type.BigInt()) } });
  return {
    models: {
      Order: Order.relations({ lines: rel.hasMany(Line, { by: 'parent' }) }).sql({ table: 'orders' }),
      Line: Line.relations({ order: rel.belongsTo(Order, { from: 'parent', to: 'id' }) }).sql({
        table: 'lines',
      }),
    },
  };
});

const { createIdGen } = await import(`${core}/core/index.js`);
const { memoryStore } = await import(`${core}/memory/index.js`);
const ids = await createIdGen({ store: memoryStore(), generators: { order: { prefix: 'ord_' } } });
const pool = new pg.Pool({ connectionString: url });
const middleware = [fillIds(ids, { orders: 'order', lines: 'line' })];
const { Order } = postgres({ contract, pg: pool, middleware }).orm.public;

const results = {
  nested: await Order.include('lines').create({ sku: 'a', lines: (lines) => lines.create([{}, {}]) }),
  many: await Order.createAll([{ sku: 'b' }, { sku: 'c', id: 5n }]),
  upserted: await Order.upsert({ create: { sku: 'a' }, update: { sku: 'a' }, conflictOn: ['sku'] }),
};
console.log(JSON.stringify(results, (_, value) => (typeof value === 'bigint' ? String(value) : value)));
await Promise.all([pool.end(), ids.close()]);
