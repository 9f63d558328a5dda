import type { IdGenService } from 'nestjs-idgen';

type Row = { id?: bigint | number };
type Call<Args> = { args: Args; query(args: NoInfer<Args>): Promise<unknown> };

export function idHooks(tag: string, ids: IdGenService) {
  async function fill(data: Row | Row[]) {
    const empty = [data].flat().filter((row) => row.id === undefined);
    const fresh = await ids.nextMany(tag, empty.length, { as: 'bigint' });
    empty.forEach((row, index) => (row.id = fresh[index]));
  }
  async function create<Args extends { data: Row | Row[] }>({ args, query }: Call<Args>) {
    await fill(args.data);
    return query(args);
  }
  async function upsert<Args extends { create: Row }>({ args, query }: Call<Args>) {
    await fill(args.create);
    return query(args);
  }
  return { create, createMany: create, createManyAndReturn: create, upsert };
}
