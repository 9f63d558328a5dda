import type { ConfigService } from '@nestjs/config';
import type { TypeOrmModuleOptions } from '@nestjs/typeorm';
import type { Settings } from '../settings.js';

export function databaseOptions(config: ConfigService<Settings>): TypeOrmModuleOptions {
  const url = config.getOrThrow('DATABASE_URL', { infer: true });
  return { type: 'postgres', url, autoLoadEntities: true, connectTimeoutMS: 5000, toRetry: () => false };
}
