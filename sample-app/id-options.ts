import type { ConfigService } from '@nestjs/config';
import type { IdGenOptions } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { sqlLedger } from 'nestjs-idgen/sql';
import { SHOWCASE } from './ids/showcase.js';
import type { Settings } from './settings.js';

export function idOptions(config: ConfigService<Settings>): IdGenOptions {
  const keys = config.get('ORDER_ID_KEYS', { infer: true });
  // A built-in key would be known to all, and a new one at each start would break the IDs that customers hold.
  if (!keys)
    throw new Error('ORDER_ID_KEYS is not set. Make a key with `openssl rand -hex 32`, and keep it.');
  // A code's key can never change, so it is the oldest: that one stays as long as its IDs must be read.
  const code = { strategy: 'code', key: keys.at(-1) } as const;
  return {
    ...(config.get('ID_STORE') === 'memory'
      ? { store: memoryStore() }
      : { redis: config.getOrThrow('REDIS_URL', { infer: true }) }),
    ledger: sqlLedger(config.getOrThrow('DATABASE_URL', { infer: true })),
    namespace: 'sample',
    default: false,
    generators: {
      order: { prefix: 'ord_', encoding: 'opaque', keys },
      orderCode: code,
      // The standard series. A company's own replaces it, within the 16 characters that India allows.
      invoice: {
        strategy: 'serial',
        pattern: 'INV-{yyyy}-{seq:5}',
        timeZone: 'UTC',
        gapless: true,
        requireScope: true,
        maxLength: 16,
      },
      ...SHOWCASE,
      code,
    },
  };
}
