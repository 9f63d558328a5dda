import { Body, Controller, Post } from '@nestjs/common';
import { instanceToPlain, plainToInstance, Transform, Type } from 'class-transformer';
import { IsOptional, useContainer, validateSync } from 'class-validator';
import { IsId, IsIdConstraint } from 'nestjs-idgen/class-validator';
import { ID, PLATFORMS, serve, type Served } from './app.js';

class Refund {
  @IsId()
  id: string;

  @IsOptional()
  @IsId('order', { message: 'no such order' })
  order?: string;

  @IsOptional()
  @IsId(undefined, { each: true })
  @Type(() => String)
  lines?: string[];
}

@Controller()
class RefundsController {
  @Post()
  create(@Body() refund: Refund) {
    return refund;
  }
}

const SETUPS = PLATFORMS.flatMap((platform) => [
  { platform, pipe: 'a plain ValidationPipe', validation: {} },
  {
    platform,
    pipe: 'implicit conversion',
    validation: { transform: true, whitelist: true, transformOptions: { enableImplicitConversion: true } },
  },
]);

describe.each(SETUPS)('@IsId() on $platform with $pipe', ({ platform, validation }) => {
  let served: Served;
  const post = (body: object | string) => served.http.post('/').type('json').send(body);
  const problemsOf = async (body: object | string) => (await post(body).expect(400)).body.message;

  beforeAll(async () => {
    served = await serve(
      platform,
      { controllers: [RefundsController], providers: [IsIdConstraint] },
      validation,
    );
    useContainer(served.app, { fallbackOnErrors: true });
  });
  afterAll(() => served.app.close());

  it('hands over exact IDs', async () => {
    const body = {
      id: ID,
      order: await served.ids.next('order'),
      lines: await served.ids.nextMany('line', 3),
    };
    await post(body).expect(201, body);
    await post({ id: ID }).expect(201, { id: ID });
  });

  it.each(['{}', '{"id":null}', '{"id":""}', '{"id":"12x"}', `{"id":${ID}}`, `{"id":["${ID}"]}`])(
    'refuses %s',
    async (json) => {
      expect(await problemsOf(json)).toEqual(['id must be a well-formed ID, sent as a string']);
    },
  );

  it('refuses a list with one number in it', async () => {
    expect(await problemsOf(`{"id":"${ID}","lines":["${ID}",${ID}]}`)).toEqual([
      'each value in lines must be a well-formed ID, sent as a string',
    ]);
  });

  it("refuses another tag's ID, and a spelling that would match no row", async () => {
    const lowerCase = served.ids.buildId(served.ids.parseId(ID), 'order').toLowerCase();
    for (const order of [await served.ids.next('user'), lowerCase]) {
      expect(await problemsOf({ id: ID, order })).toEqual(['no such order']);
    }
  });
});

it('names the missing setup instead of letting a value through', () => {
  useContainer({ get: () => undefined }, { fallback: true });
  expect(() => validateSync(Object.assign(new Refund(), { id: ID }))).toThrow(
    /Refund\.id cannot reach IdGenService.*useContainer/,
  );
});

describe('with a mock of the service', () => {
  class Claim {
    @Transform(({ value }) => value.trim(), { toClassOnly: true })
    @IsId('booking')
    code: string;
  }
  const use = (ids: object) =>
    useContainer(
      { get: (type) => type === IsIdConstraint && new IsIdConstraint(ids as any) },
      { fallback: true },
    );

  it('needs only normalizeId, and leaves the plain object as it is', () => {
    use({ normalizeId: (id) => id });
    const plain = { code: ' A ' };
    expect([validateSync(plainToInstance(Claim, plain)), plain]).toEqual([[], { code: ' A ' }]);
  });

  it('rewrites a code that comes in, and none that goes out', () => {
    use({ normalizeId: (id) => id.toUpperCase(), describe: () => ({ strategy: 'code' }) });
    expect(plainToInstance(Claim, { code: 'a' }).code).toBe('A');
    const claim = Object.assign(new Claim(), { code: 'a' });
    expect([instanceToPlain(claim).code, claim.code]).toEqual(['a', 'a']);
  });
});
