import type { ConfigService } from '@nestjs/config';
import type { IdGenOptions } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { sqlLedger } from 'nestjs-idgen/sql';
import { SHOWCASE } from './ids/showcase.js';
import type { Settings } from './settings.js';

export function idOptions(config: ConfigService<Settings>): IdGenOptions {
  return {
    ...(config.get('ID_STORE') === 'memory'
      ? { store: memoryStore() }
      : { redis: config.getOrThrow('REDIS_URL', { infer: true }) }),
    ledger: sqlLedger(config.getOrThrow('DATABASE_URL', { infer: true })),
    namespace: 'sample',
    generators: {
      order: { strategy: 'ordered' },
      invoice: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
      ...SHOWCASE,
    },
  };
}
