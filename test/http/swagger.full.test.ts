import { Body, Controller, Put } from '@nestjs/common';
import { ApiProperty, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { IdGenModule } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { ApiId, describeIds } from 'nestjs-idgen/swagger';
import { KEY } from '../formats/support.js';
import { bootApp } from '../support/app.js';
import { GENERATORS, serve, type Served } from './app.js';

const MORE = {
  booking: { strategy: 'code', key: KEY, prefix: 'B.' },
  pin: { strategy: 'code', key: KEY, alphabet: 'digits', length: 10 },
  hidden: { strategy: 'counter', encoding: 'opaque', keys: [KEY] },
  token: { strategy: 'uuid', version: 4 },
  typeid: { strategy: 'uuid', encoding: 'typeid', prefix: 'user_' },
  ulid: { strategy: 'uuid', encoding: 'ulid' },
  receipt: {
    strategy: 'serial',
    pattern: '({scope})/{till}+{seq:3}.{check}',
    values: ['till'],
    check: 'luhn',
  },
} as const;
const TAGS = [...Object.keys({ ...GENERATORS, ...MORE }), 'undeclared'];

class Everything {
  @ApiId('order', { list: true, optional: true, description: 'Earlier orders' })
  earlier?: string[];

  @ApiId(undefined, { list: true, optional: true, maxItems: ' 5 ' })
  few?: string[];

  @ApiId('order', { optional: true })
  @ApiProperty({ example: 'mine' })
  first?: string;

  @ApiProperty({ type: 'string', format: 'date-time', required: false })
  placedAt?: string;
}
for (const tag of TAGS) ApiId(tag)(Everything.prototype, tag);

@Controller()
class Routes {
  @Put(':id')
  @ApiId('order', { param: 'id' })
  @ApiId('user', { query: 'users', list: true, optional: true })
  put(@Body() everything: Everything) {
    return everything;
  }
}

let served: Served;
let document: any;
let issuedForDocument: number[];

beforeAll(async () => {
  served = await serve('express', { imports: [IdGenModule.forFeature(MORE)], controllers: [Routes] });
  document = describeIds(served.app, SwaggerModule.createDocument(served.app, new DocumentBuilder().build()));
  issuedForDocument = Object.values(served.ids.stats().issued).filter(Boolean);
});
afterAll(() => served.app.close());

it('takes no number', async () => {
  expect(issuedForDocument).toEqual([]);
  expect((await served.ids.counters('booking')).counters).toEqual([]);
});

it.each(TAGS)('gives the %s tag a pattern that its IDs fit, and an example', async (tag) => {
  const { ids } = served;
  const { pattern, example, ...rest } = document.components.schemas.Everything.properties[tag];
  expect(rest).toEqual({ type: 'string' });
  expect(ids.normalizeId(example, tag)).toBe(example);
  const issued = await ids.nextMany(
    tag,
    50,
    tag === 'receipt' ? { scope: 'é', values: { till: 'x y' } } : {},
  );
  const fits = (text: string) => new RegExp(pattern, 'u').test(text);
  expect([example, ...issued].filter((id) => !fits(id))).toEqual([]);
  expect(
    [`!${example}`, `${example}!`, example.replace('.', '!')].filter((id) => id !== example && fits(id)),
  ).toEqual([]);
  if (tag === 'booking' || tag === 'hidden') expect(issued).not.toContain(example);
});

it('describes parameters and lists', () => {
  const { properties, required } = document.components.schemas.Everything;
  expect(properties.earlier).toEqual({
    type: 'array',
    items: properties.order,
    description: 'Earlier orders',
  });
  expect(required).toEqual(TAGS);
  expect(document.paths['/{id}'].put.parameters).toEqual(
    expect.arrayContaining([
      { name: 'id', in: 'path', required: true, schema: properties.order },
      {
        name: 'users',
        in: 'query',
        required: false,
        schema: { type: 'array', items: properties.user, maxItems: 100 },
      },
    ]),
  );
});

it("keeps a field's own limit, example and format", () => {
  const { few, first, placedAt, order, undeclared } = document.components.schemas.Everything.properties;
  expect(few).toEqual({ type: 'array', items: undeclared, maxItems: 5 });
  expect(first).toEqual({ ...order, example: 'mine' });
  expect(placedAt).toEqual({ type: 'string', format: 'date-time' });
});

it('refuses an empty tag where the field is declared', () => {
  expect(() => ApiId('')).toThrow(/tag must be/);
});

it('gives an example that is an ID, in a layout that has just begun', async () => {
  const layout = { name: 'default', epoch: Date.now() - 60_000 };
  const { app, ids, close } = await bootApp({ store: memoryStore(), layout });
  const { id } = describeIds(app, { id: { format: 'idgen:order' } } as any) as any;
  await close();
  expect([ids.normalizeId(id.example, 'order'), new RegExp(id.pattern).test(id.example)]).toEqual([
    id.example,
    true,
  ]);
});
