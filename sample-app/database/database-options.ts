import type { ConfigService } from '@nestjs/config';
import type { TypeOrmModuleOptions } from '@nestjs/typeorm';
import { Order } from '../orders/order.entity.js';
import type { Settings } from '../settings.js';

export function databaseOptions(config: ConfigService<Settings>): TypeOrmModuleOptions {
  const url = config.getOrThrow('DATABASE_URL', { infer: true });
  return { type: 'postgres', url, entities: [Order], connectTimeoutMS: 5000, toRetry: () => false };
}
