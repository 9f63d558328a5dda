// A program for tagged-ids.full.test.ts to compile. It never runs.
import type { IdGenerator, IdGenService, IdOf, NextOptions, TaggedId } from 'nestjs-idgen';

declare const ids: IdGenService;
declare const orders: IdGenerator<'order'>;
declare const untyped: IdGenerator;
declare const text: string;
declare function findUser(id: TaggedId<'user'>): void;

export async function mixesNoTags() {
  findUser(await ids.next('user'));
  findUser((await ids.nextMany('user', 1))[0]);
  findUser(ids.normalizeId(text, 'user'));
  // @ts-expect-error: an order's
  findUser(await ids.next('order'));
  // @ts-expect-error: an order's
  findUser((await ids.nextMany('order', 1))[0]);
  // @ts-expect-error: an order's
  findUser(ids.nextSync('order'));
  // @ts-expect-error: an order's
  findUser(ids.encode(1n, 'order'));
  // @ts-expect-error: an order's
  findUser(await orders.next());
}

export async function takesPlainStrings() {
  findUser(text);
  findUser(await ids.next());
  findUser(await untyped.next());
  const plain: string[] = [await ids.next('order'), await ids.next(text), ...(await orders.nextMany(2))];
  const big: bigint[] = await ids.nextMany<'bigint'>('order', 1, { as: 'bigint' });
  const generator: IdGenerator = orders;
  const byId: Record<string, number> = { [await ids.next('order')]: 1 };
  return [
    plain,
    big,
    generator,
    byId[await ids.next('user')],
    (await ids.next('order')) === (await ids.next('user')),
  ];
}

export const wrapper = <As extends 'string' | 'bigint'>(as: As): Promise<IdOf<As>[]> =>
  ids.nextMany('a', 1, { as });

export const mock: Pick<IdGenService, 'next' | 'nextSync'> = {
  next: async (tag?: string, options?: NextOptions): Promise<string> => `${tag} ${options?.scope}`,
  nextSync: () => '1',
};
