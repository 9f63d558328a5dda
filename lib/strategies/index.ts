import { z } from 'zod';
import { quote } from '../errors.js';
import { STRATEGIES } from '../batching/monitor.js';
import { MIN_SLOTS } from './snowflake/tickets.js';
import { dateScheme } from '../id/date-scheme.js';
import { type EncodingName, ENCODINGS } from '../id/encodings.js';
import { bitsOf, type Layout, MAX_ID, slotsOf } from '../id/layout.js';
import { calendar, parsePattern } from '../id/pattern.js';
import { fields, invalid, mustBe, oneOf, read, tidied, toBigInt, whole } from '../options/values.js';

interface Formatted {
  prefix: string;
  encoding: EncodingName;
}

interface Counted {
  start: bigint;
  step: number;
}

/** Plain values, so that two declarations can be compared. */
export type GeneratorSettings =
  | ({ strategy: 'ordered' } & Formatted)
  | ({ strategy: 'snowflake'; maxBorrowMs: number } & Formatted)
  | ({ strategy: 'timestamp'; digits: number; offsetMs: number } & Formatted)
  | ({ strategy: 'counter' | 'segment' } & Counted & Formatted)
  | ({ strategy: 'serial'; pattern: string; timeZone: string } & Counted)
  | { strategy: 'uuid'; version: 4 | 7; prefix: string };

/** Whether it counts for each tag, and so needs a ledger. */
export function isCounted(settings: GeneratorSettings): boolean {
  return 'step' in settings;
}

function or<T>(schema: z.ZodType<T | undefined>, fallback: T): z.ZodType<T> {
  return schema.optional().transform((value) => value ?? fallback);
}

function matching(shape: RegExp, rule: string): z.ZodType<string | undefined> {
  return tidied(
    z.custom<string>((value) => typeof value === 'string' && shape.test(value), mustBe(rule)).optional(),
  );
}

const OFFSET = /^(?:Z|UTC|(?:UTC)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)$/i;
const OFFSET_RULE = 'a fixed offset such as "+08:00" (a zone with summer time would repeat an hour)';
const isStart = (value: unknown): boolean => (toBigInt(value) ?? 0n) >= 1n && toBigInt(value)! <= MAX_ID;

const strategy = z.unknown().optional();
const prefix = or(matching(/^[\w.:-]{1,32}$/, 'up to 32 letters, digits and _ . : -'), '');
const FORMATTED = { strategy, prefix, encoding: or(oneOf(Object.keys(ENCODINGS)), 'decimal') };
const COUNTED = {
  start: or(
    tidied(z.custom(isStart, mustBe('a whole number from 1 to 2^63 - 1, as text above 2^53')).optional()),
    1,
  ).transform(toBigInt),
  step: or(whole(1, 1_000_000), 1),
};

const SCHEMAS = {
  ordered: fields(FORMATTED),
  snowflake: fields({ ...FORMATTED, maxBorrowMs: or(whole(0, 10_000), 1000) }),
  timestamp: fields({
    ...FORMATTED,
    digits: or(oneOf([17, 19]), 19),
    utcOffset: or(matching(OFFSET, OFFSET_RULE), 'Z'),
  }).transform(({ utcOffset, ...rest }) => {
    const [, sign, hours = 0, minutes = 0] = OFFSET.exec(utcOffset)!;
    return {
      ...rest,
      offsetMs: (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000 || 0,
    };
  }),
  counter: fields({ ...FORMATTED, ...COUNTED }),
  segment: fields({ ...FORMATTED, ...COUNTED }),
  serial: fields({
    strategy,
    pattern: tidied(
      z.string(mustBe('text such as "INV-{yyyyMMdd}-{seq:6}"')).max(128, 'is over 128 characters'),
    ),
    timeZone: or(matching(/./, 'text'), ''),
    ...COUNTED,
  }),
  uuid: fields({ strategy, prefix, version: or(oneOf([4, 7]), 7) }),
};

function checkSerial({ pattern, timeZone }: { pattern: string; timeZone: string }, path: string): void {
  try {
    const { unit } = parsePattern(pattern);
    if (unit) calendar(unit, timeZone);
  } catch (error) {
    if (error instanceof SyntaxError) throw invalid(`${path}.pattern`, error.message);
    const problem = timeZone ? `is ${quote(timeZone)}, which is not a known zone` : 'is missing';
    throw invalid(
      `${path}.timeZone`,
      `${problem}. Name the zone whose dates the numbers show: "Asia/Shanghai", "UTC"`,
    );
  }
}

function checkRoom(settings: GeneratorSettings, layout: Layout, path: string): void {
  if (settings.strategy === 'snowflake' && slotsOf(layout) < MIN_SLOTS) {
    const needed = Math.log2(MIN_SLOTS) + layout.hostBits + 1;
    throw invalid(
      path,
      `is a snowflake, which needs ${needed} shard bits, and the layout has ${layout.shardBits}. Use 'ordered'`,
    );
  }
  if (settings.strategy !== 'timestamp') return;
  if (bitsOf(layout) <= 53) {
    throw invalid(
      path,
      "is a timestamp, whose IDs are above 2^53, and the layout promises IDs below that. Use 'ordered'",
    );
  }
  if (dateScheme(layout, settings.digits, 0).sequences === 0) {
    throw invalid(`${path}.digits`, `leaves no room for ${layout.hostBits} host bits. Use 19`);
  }
}

export function readGenerator(value: unknown, layout: Layout, path: string): GeneratorSettings {
  if (typeof value !== 'object' || value === null) {
    throw invalid(path, `must be an object such as { strategy: 'ordered' }, not ${quote(value)}`);
  }
  const name =
    read(oneOf(STRATEGIES), (value as { strategy?: unknown }).strategy, `${path}.strategy`) ?? 'ordered';
  const settings = { ...read<object>(SCHEMAS[name], value, path), strategy: name } as GeneratorSettings;
  if (settings.strategy === 'serial') checkSerial(settings, path);
  checkRoom(settings, layout, path);
  return settings;
}
