import type { GeneratorOptions } from 'nestjs-idgen';

/** A tag for each strategy that needs no key, named after it. None uses up an order's numbers. */
export const SHOWCASE = {
  ordered: { strategy: 'ordered' },
  snowflake: { strategy: 'snowflake' },
  timestamp: { strategy: 'timestamp' },
  counter: { strategy: 'counter' },
  segment: { strategy: 'segment', start: 1000 },
  serial: { strategy: 'serial', pattern: 'PO-{yyyyMMdd}-{seq:4}', timeZone: 'UTC' },
  uuid: { strategy: 'uuid' },
} satisfies Record<string, GeneratorOptions>;
