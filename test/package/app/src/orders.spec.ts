import { Test } from '@nestjs/testing';
import { IdGenError, IdGenModule, IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { AppModule, OrdersService } from './app.module.js';

it('takes an ID from Redis', async () => {
  const app = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const order = await app.get(OrdersService).create();
  await app.close();
  expect(order.id).toMatch(/^\d{19}$/);
});

it('takes an ID from the memory store', async () => {
  const now = Date.UTC(2030, 0, 1);
  const app = await Test.createTestingModule({
    imports: [IdGenModule.forRoot({ store: memoryStore({ seed: 1, now: () => now }) })],
    providers: [OrdersService],
  }).compile();
  const ids = app.get(IdGenService);
  const order = await app.get(OrdersService).create();
  expect(ids.parseId(order.id).timestamp).toBe(now);
  expect(() => ids.parseId('twelve')).toThrow(IdGenError);
  await app.close();
});
