import type { z } from 'zod';
import { quote } from '../errors.js';
import type { Layout } from '../id/layout.js';
import { invalid, oneOf, read } from '../options/values.js';
import { code } from '../counters/code.js';
import { counter, segment } from '../counters/strategies.js';
import { ordered } from '../timed/ordered.js';
import { serial } from '../counters/serial.js';
import { snowflake } from '../timed/snowflake/strategy.js';
import type { Declaration, Strategy } from '../generators/strategy.js';
import { timestamp } from '../timed/timestamp.js';
import { uuid } from './uuid.js';

export const STRATEGIES = [ordered, snowflake, timestamp, counter, segment, serial, code, uuid] as const;

type Listed = (typeof STRATEGIES)[number];
type OptionsOf<One> = One extends Listed ? { strategy: One['name'] } & z.input<One['options']> : never;

export type StrategyName = Listed['name'];

/** One tag's declaration. With no `strategy`, it is `ordered`. */
export type GeneratorOptions =
  OptionsOf<Listed> | ({ strategy?: undefined } & z.input<typeof ordered.options>);

const NAME = oneOf(STRATEGIES.map(({ name }) => name));

export function readGenerator(value: unknown, layout: Layout, path: string): Declaration {
  if (typeof value !== 'object' || value === null) {
    throw invalid(path, `must be an object such as { strategy: 'ordered' }, not ${quote(value)}`);
  }
  const { strategy: given, ...options }: { strategy?: unknown } = value;
  const name = read(NAME, given, `${path}.strategy`);
  const strategy: Strategy = STRATEGIES.find((listed) => listed.name === name) ?? ordered;
  const settings = read(strategy.options, options, path);
  strategy.check?.(settings, layout, path);
  return { strategy, settings };
}
