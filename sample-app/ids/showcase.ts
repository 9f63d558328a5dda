import type { GeneratorOptions } from 'nestjs-idgen';

/** One tag for each strategy, named after it. They are apart from the orders' tags, so they use up no invoices. */
export const SHOWCASE = {
  ordered: { strategy: 'ordered' },
  snowflake: { strategy: 'snowflake' },
  timestamp: { strategy: 'timestamp' },
  counter: { strategy: 'counter' },
  segment: { strategy: 'segment', start: 1000 },
  serial: { strategy: 'serial', pattern: 'PO-{yyyyMMdd}-{seq:4}', timeZone: 'UTC' },
  uuid: { strategy: 'uuid' },
} satisfies Record<string, GeneratorOptions>;
