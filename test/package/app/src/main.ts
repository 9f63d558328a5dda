import { NestFactory } from '@nestjs/core';
import { IdGenService } from 'nestjs-idgen';
import { AppModule, OrdersService } from './app.module.js';

// The app is never closed: the process has to stay for these calls, then end by itself.
async function bootstrap() {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const ids = app.get(IdGenService);
  const order = await app.get(OrdersService).create();
  console.log(JSON.stringify([order.id, ...(await ids.nextMany('order', 3000)), await ids.next('event')]));
}

void bootstrap();
