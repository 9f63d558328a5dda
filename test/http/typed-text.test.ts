// Lists of IDs, and codes as people type them.
import { Body, Controller, Get, Param, Post, Query } from '@nestjs/common';
import { IsOptional, useContainer } from 'class-validator';
import { IdGenModule, ParseIdPipe } from 'nestjs-idgen';
import { IsId, IsIdConstraint } from 'nestjs-idgen/class-validator';
import { memoryStore } from 'nestjs-idgen/memory';
import { KEY } from '../formats/support.js';
import { bootApp } from '../support/app.js';
import { ID, serve, type Served } from './app.js';

class Claim {
  @IsId('booking')
  code: string;

  @IsOptional()
  @IsId('booking', { each: true })
  others?: string[];

  @IsOptional()
  @IsId('booking')
  spare?: string;
}

@Controller()
class Routes {
  @Get('orders')
  orders(
    @Query('ids', ParseIdPipe.for('order', { list: true, maxItems: 3, optional: true })) ids?: string[],
  ) {
    return { ids };
  }

  @Post('stored')
  stored(@Body('ids', ParseIdPipe.for('row', { list: true, stored: true })) ids: string[]) {
    return { ids };
  }

  @Get('bookings/:code')
  booking(@Param('code', ParseIdPipe.for('booking')) code: string) {
    return { code };
  }

  @Post('claims')
  claim(@Body() claim: Claim) {
    return claim;
  }

  @Get('claims')
  find(@Query() claim: Claim) {
    return claim;
  }
}

describe.each([
  { platform: 'express', validation: {} },
  { platform: 'fastify', validation: { transform: true, whitelist: true } },
] as const)('on $platform with a ValidationPipe of $validation', ({ platform, validation }) => {
  let served: Served;
  const get = (path: string) => served.http.get(path);

  beforeAll(async () => {
    const imports = [IdGenModule.forFeature({ booking: { strategy: 'code', key: KEY } })];
    served = await serve(
      platform,
      { imports, controllers: [Routes], providers: [IsIdConstraint] },
      validation,
    );
    useContainer(served.app, { fallbackOnErrors: true });
  });
  afterAll(() => served.app.close());

  it('takes a list with commas, a repeated parameter, or both', async () => {
    const [a, b, c] = await served.ids.nextMany('order', 3);
    for (const query of [`${a},${b},${c}`, `${a}&ids=${b}&ids=${c}`, `${a},%20${b.toLowerCase()}&ids=${c}`])
      await get(`/orders?ids=${query}`).expect(200, { ids: [a, b, c] });
    await get(`/orders?ids=${a}`).expect(200, { ids: [a] });
    await get('/orders?ids=').expect(200, { ids: [] });
    await get('/orders').expect(200, {});
  });

  it('refuses a list that is too long, or has a wrong ID', async () => {
    const id = await served.ids.next('order');
    const problemOf = async (query: string) => (await get(`/orders?ids=${query}`).expect(400)).body.message;
    expect(await problemOf(`${id},${id}&ids=${id},${id}`)).toBe('ids must have at most 3 IDs');
    for (const query of [`${id},${ID}`, `${id},`, `${id}&ids=`])
      expect(await problemOf(query)).toBe('each value in ids is not a well-formed order ID');
  });

  it('takes a JSON array of up to 100 strings', async () => {
    const post = (ids: unknown) => served.http.post('/stored').send({ ids });
    await post(Array(100).fill('row_7')).expect(201, { ids: Array(100).fill('7') });
    for (const ids of [Array(101).fill('row_7'), ['row_7', 7], [['row_7']], null, undefined])
      await post(ids).expect(400);
  });

  it('hands the handler a typed code as it was issued', async () => {
    const code = await served.ids.next('booking');
    const typed = code.toLowerCase().replace('-', ' ');
    await get(`/bookings/${encodeURIComponent(typed)}`).expect(200, { code });
    await get(`/claims?code=${encodeURIComponent(typed)}`).expect(200, { code });
    const post = (body: object) => served.http.post('/claims').send(body);
    await post({ code: typed, others: [typed, code] }).expect(201, { code, others: [code, code] });
    await post({ code: typed.slice(1) }).expect(400);
    await post({ code, spare: 'no code' }).expect(400);
    await post({ code, others: [typed, 'no code'] }).expect(400);
  });
});

it('refuses a limit that is no number, where the route is declared', () => {
  expect(() => ParseIdPipe.for('order', { list: true, maxItems: 'many' })).toThrow(
    'maxItems must be a whole number',
  );
});

it('points out tags with one prefix at boot', async () => {
  const generators = {
    order: { prefix: 'o_' },
    offer: { prefix: 'o_' },
    user: { prefix: 'u_' },
    a: {},
    b: {},
  };
  const { logs, close } = await bootApp({ store: memoryStore(), generators });
  await close();
  expect(logs.filter(({ level }) => level === 'warn').map(({ message }) => message)).toEqual([
    expect.stringContaining('"order" and "offer" have the same prefix, "o_"'),
  ]);
});
