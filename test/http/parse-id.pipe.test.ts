import { Body, Controller, Get, Param, Post, Query } from '@nestjs/common';
import fc from 'fast-check';
import { ParseIdPipe } from 'nestjs-idgen';
import { GENERATORS, ID, PLATFORMS, serve, type Served } from './app.js';

const TAGS = Object.keys(GENERATORS);

@Controller()
class PlainController {
  @Get('plain/:id')
  path(@Param('id', ParseIdPipe) id: string) {
    return { id };
  }

  @Get('required')
  query(@Query('id', ParseIdPipe) id: string) {
    return { id };
  }

  @Get('optional')
  optional(@Query('id', ParseIdPipe.for('order', { optional: true })) id?: string) {
    return { id };
  }

  @Post('body')
  body(@Body('id', ParseIdPipe) id: string) {
    return { id };
  }

  @Get('number/:id')
  number(@Param('id', ParseIdPipe) id: number) {
    return { id };
  }
}

function controllerFor(tag: string) {
  @Controller(tag)
  class TagController {
    @Get(':id')
    path(@Param('id', ParseIdPipe.for(tag)) id: string) {
      return { id };
    }
  }
  return TagController;
}

const SETUPS = PLATFORMS.flatMap((platform) => [
  { platform, pipes: 'alone', validation: undefined },
  { platform, pipes: 'after a ValidationPipe', validation: { transform: true } },
]);

describe.each(SETUPS)('ParseIdPipe on $platform, $pipes', ({ platform, validation }) => {
  let served: Served;
  const get = (path: string) => served.http.get(path);

  beforeAll(async () => {
    served = await serve(
      platform,
      { controllers: [PlainController, ...TAGS.map(controllerFor)] },
      validation,
    );
  });
  afterAll(() => served.app.close());

  it('keeps an ID exact in a path, a query and a body', async () => {
    await get(`/plain/${ID}`).expect(200, { id: ID });
    await get(`/required?id=${ID}`).expect(200, { id: ID });
    await served.http.post('/body').send({ id: ID }).expect(201, { id: ID });
  });

  it('keeps any 63-bit ID exact', () =>
    fc.assert(
      fc.asyncProperty(fc.bigInt(0n, 2n ** 63n - 1n), async (id) => {
        await get(`/plain/${id}`).expect(200, { id: String(id) });
      }),
      { seed: 1, numRuns: 10 },
    ));

  it('answers 400 to what is no ID, without repeating it', async () => {
    const refusal = {
      statusCode: 400,
      error: 'Bad Request',
      message: 'id must be a well-formed ID, sent as a string',
    };
    const wrong = [
      'abc',
      '-1',
      '1.5',
      '1e18',
      '0x10',
      '007',
      ' 7',
      `${ID}x`,
      `${ID}\0`,
      '١٢٣',
      '<b>',
      '9223372036854775808',
    ];
    for (const text of wrong) await get(`/plain/${encodeURIComponent(text)}`).expect(400, refusal);
    for (const query of ['', 'id=', `id=${ID}&id=${ID}`, `id=${'9'.repeat(5000)}`]) {
      await get(`/required?${query}`).expect(400, refusal);
    }
  });

  it('answers 400 to a JSON number, which the parser may have rounded, and to other types', async () => {
    for (const json of [ID, '7', 'null', 'true', `["${ID}"]`, '{}']) {
      await served.http.post('/body').type('json').send(`{"id":${json}}`).expect(400);
    }
  });

  it.each(TAGS)("takes the %s tag's IDs, and refuses a damaged one", async (tag) => {
    const id = await served.ids.next(tag);
    await get(`/${tag}/${id}`).expect(200, { id });
    await get(`/${tag}/${id}!`).expect(400);
    await get(`/${tag}/x${id}`).expect(400);
  });

  it('refuses a missing prefix and that of another tag', async () => {
    const digits = (await served.ids.next('order')).slice('ord_'.length);
    for (const id of [digits, `usr_${digits}`, ID, 'ord_']) await get(`/order/${id}`).expect(400);
  });

  it('gives the stored spelling of an ID typed in the other case', async () => {
    const [order, file] = [await served.ids.next('order'), await served.ids.next('file')];
    await get(`/order/${order.toLowerCase()}`).expect(200, { id: order });
    await get(`/file/${file.toUpperCase()}`).expect(200, { id: file });
  });

  it('lets an optional ID be left out, but not be wrong', async () => {
    const id = await served.ids.next('order');
    await get('/optional').expect(200, {});
    await get(`/optional?id=${id}`).expect(200, { id });
    await get(`/optional?id=${ID}`).expect(400);
  });

  it('fails a handler that declares the ID as a number', async () => {
    await get(`/number/${ID}`).expect(500);
    const pipe = new ParseIdPipe(served.ids);
    expect(() => pipe.transform(ID, { type: 'param', data: 'id', metatype: Number })).toThrow(
      '"id" is declared as a number',
    );
  });
});

it('says how to use ParseIdPipe when it is made with new', () => {
  expect(() => new (ParseIdPipe as any)()).toThrow('without `new`');
  expect(() => new (ParseIdPipe as any)({ optional: true })).toThrow('without `new`');
});
