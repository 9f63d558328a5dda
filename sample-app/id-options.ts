import type { ConfigService } from '@nestjs/config';
import type { IdGenOptions } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { sqlLedger } from 'nestjs-idgen/sql';
import { SHOWCASE } from './ids/showcase.js';
import type { Settings } from './settings.js';

export function idOptions(config: ConfigService<Settings>): IdGenOptions {
  const databaseUrl = config.get('DATABASE_URL', { infer: true });
  // A ledger must remember for as long as the rows that hold its numbers. The embedded database ends with this
  // process, and neither the memory store's ledger nor the 'redis' one forgets before that.
  const ledger = databaseUrl ? sqlLedger(databaseUrl) : undefined;
  return {
    ...(config.get('ID_STORE') === 'memory'
      ? { store: memoryStore(), ledger }
      : { redis: config.getOrThrow('REDIS_URL', { infer: true }), ledger: ledger ?? 'redis' }),
    namespace: 'sample',
    generators: {
      order: { strategy: 'ordered' },
      invoice: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
      ...SHOWCASE,
    },
  };
}
