import { types } from '@electric-sql/pglite';
import type { ConfigService } from '@nestjs/config';
import type { TypeOrmModuleOptions } from '@nestjs/typeorm';
import { PGliteDriver } from 'typeorm-pglite';
import { Order } from './orders/order.entity.js';
import type { Settings } from './settings.js';

export function databaseOptions(config: ConfigService<Settings>): TypeOrmModuleOptions {
  const url = config.get('DATABASE_URL', { infer: true });
  const common = { type: 'postgres' as const, entities: [Order], toRetry: () => false };
  if (url) return { ...common, url, connectTimeoutMS: 5000 };
  // PGlite would load a bigint column as a number or a bigint; `pg` gives text, which is what an ID is.
  return { ...common, driver: new PGliteDriver({ parsers: { [types.INT8]: String } }).driver };
}
