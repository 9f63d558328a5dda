import type { GeneratorOptions } from 'nestjs-idgen';

export const STRATEGIES = {
  ordered: { strategy: 'ordered' },
  snowflake: { strategy: 'snowflake' },
  timestamp: { strategy: 'timestamp' },
  counter: { strategy: 'counter' },
  segment: { strategy: 'segment' },
  serial: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
  uuid: { strategy: 'uuid' },
} as const satisfies Record<string, GeneratorOptions>;

export type Strategy = keyof typeof STRATEGIES;

export const STRATEGY_NAMES = Object.keys(STRATEGIES) as Strategy[];
export const ENCODINGS = ['base32', 'base62'] as const;

export const isNumeric = (name: Strategy): boolean => name !== 'serial' && name !== 'uuid';
export const isTimed = (name: Strategy): boolean => ['ordered', 'snowflake', 'timestamp'].includes(name);
export const isInMemory = (name: Strategy): boolean => ['snowflake', 'segment', 'uuid'].includes(name);

/** The tag `id`, and one tag for each other form of the strategy's IDs. */
export function generatorsOf(name: Strategy): Record<string, GeneratorOptions> {
  const id = STRATEGIES[name];
  if (id.strategy === 'serial') return { id };
  if (id.strategy === 'uuid') return { id, v4: { strategy: 'uuid', version: 4 } };
  return { id, base32: { ...id, encoding: 'base32' }, base62: { ...id, encoding: 'base62' } };
}
