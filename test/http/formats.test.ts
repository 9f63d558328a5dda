import { Body, Controller, Get, Param, Post, ValidationPipe } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { useContainer } from 'class-validator';
import { IdGenModule, IdGenService, ParseIdPipe } from 'nestjs-idgen';
import { IsId, IsIdConstraint } from 'nestjs-idgen/class-validator';
import { memoryStore } from 'nestjs-idgen/memory';
import request from 'supertest';
import { boot, failure, KEY, NEW_KEY } from '../formats/support.js';

class Payment {
  @IsId('order') order: string;
  @IsId('invoice') invoice: string;
}

const storedOrder = ParseIdPipe.for('order', { stored: true });

@Controller()
class ShopController {
  @Get('orders/:id')
  order(@Param('id', storedOrder) id: string) {
    return { id };
  }

  @Get('users/:id')
  user(@Param('id', ParseIdPipe.for('user', { stored: true })) id: string) {
    return { id };
  }

  @Get('invoices/:id')
  invoice(@Param('id', ParseIdPipe.for('invoice')) id: string) {
    return { id };
  }

  @Post('payments')
  pay(@Body() payment: Payment) {
    return payment;
  }
}

describe('with the real service', () => {
  let app, ids: IdGenService, http: ReturnType<typeof request>;

  beforeAll(async () => {
    const idGen = IdGenModule.forRoot({
      store: memoryStore(),
      generators: {
        order: { prefix: 'ord_', encoding: 'opaque', keys: [NEW_KEY, KEY] },
        user: { strategy: 'uuid', prefix: 'user_', encoding: 'typeid' },
        invoice: { strategy: 'serial', pattern: 'INV-{seq:4}{check}', check: 'luhn' },
      },
    });
    const module = await Test.createTestingModule({
      imports: [idGen],
      controllers: [ShopController],
      providers: [IsIdConstraint],
    }).compile();
    app = module.createNestApplication({ logger: false }).useGlobalPipes(new ValidationPipe());
    useContainer(app, { fallbackOnErrors: true });
    await app.listen(0, '127.0.0.1');
    [ids, http] = [app.get(IdGenService), request(await app.getUrl())];
  });
  afterAll(() => app.close());

  it('hands a handler the stored form', async () => {
    const uuid = '019b76da-a800-7000-8000-033d98e11314';
    await http
      .get(`/orders/${ids.encode('9007199254740993', 'order')}`)
      .expect(200, { id: '9007199254740993' });
    await http.get(`/users/${ids.encode(uuid, 'user')}`).expect(200, { id: uuid });
    for (const path of ['orders/7', 'orders/ord_7', `orders/ord_${'0'.repeat(26)}`, `users/${uuid}`])
      await http.get(`/${path}`).expect(400);
  });

  it('verifies check digits, and takes an ID under an older key', async () => {
    const order = (await boot({ order: { prefix: 'ord_', encoding: 'opaque', keys: [KEY] } })).encode(
      7n,
      'order',
    );
    expect(await ids.next('invoice')).toBe('INV-00018');
    await http.get('/invoices/INV-00018').expect(200);
    await http.get('/invoices/INV-00108').expect(400);
    await http.post('/payments').send({ order, invoice: 'INV-00018' }).expect(201);
    await http.post('/payments').send({ order, invoice: 'INV-00108' }).expect(400);
  });
});

it.each([
  [{}, 'normalizeId'],
  [{ next: async () => '1' }, 'normalizeId'],
  [{ normalizeId: () => undefined }, 'normalizeId'],
  [{ normalizeId: (id: string) => id }, 'decode'],
])('boots with the mock %j, and says what it lacks once an ID comes', async (useValue, method) => {
  const module = await Test.createTestingModule({
    controllers: [ShopController],
    providers: [{ provide: IdGenService, useValue }],
  }).compile();
  expect(() => module.get(storedOrder).transform('ord_1', { type: 'param' })).toThrow(
    failure('INVALID_ARGUMENT', new RegExp(`a mock whose ${method}\\(\\) is missing.*ID_GEN_STORE`)),
  );
});
