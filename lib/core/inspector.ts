import { IdGenError, quote } from '../errors.js';
import type { Format } from '../id/format.js';
import type { Layout } from '../id/layout.js';
import type { Id } from '../id/run.js';
import type { Scheme } from '../id/scheme.js';
import type { Declarations } from './settings.js';
import { TIME_RULE, toTimeMs } from '../options/layout.js';
import { readTag, readWhole, wrongArgument } from './arguments.js';
import { type Codec, codecOf, notAnId } from './codec.js';

export interface ParsedId {
  /** Unix ms. */
  timestamp: number;
  date: Date;
  shard: number;
  /** The position in the `redis` list of the host that the shard belongs to. */
  host: number;
  sequence: number;
  /** With a layout that has `partitionBits`. */
  partition?: number;
  /** For an ID with the prefix of a declared tag. */
  tag?: string;
}

export type Time = Date | number | string;

export interface IdInput {
  timestamp: Time;
  shard: number;
  sequence: number;
  partition?: number;
}

/** Reads and builds the IDs of every tag. It needs no store. */
export class Inspector {
  readonly layout: Layout;
  readonly fallback: Codec;
  readonly declared: ReadonlyMap<string, Codec>;
  private readonly prefixed: readonly (readonly [tag: string, codec: Codec])[];

  constructor({ layout, default: fallback, generators }: Declarations) {
    this.layout = layout;
    this.fallback = codecOf(fallback, layout);
    this.declared = new Map([...generators].map(([tag, settings]) => [tag, codecOf(settings, layout)]));
    this.prefixed = [...this.declared].filter(([, { settings }]) => 'prefix' in settings && settings.prefix);
  }

  normalize(id: unknown, tag: unknown): string {
    const codec = this.codecFor(tag);
    const text = isId(id) ? codec.normalize(id) : undefined;
    if (text === undefined) throw notAnId(id, codec);
    return text;
  }

  parse(id: unknown, givenTag: unknown): ParsedId {
    const tag = givenTag === undefined ? this.tagOf(id) : readTag(givenTag);
    const codec = this.codecFor(tag);
    const { format, scheme } = timed(codec, 'parseId');
    const value = isId(id) ? format.parse(id) : undefined;
    const parts = value === undefined ? undefined : scheme.decompose(value);
    if (!parts) throw notAnId(id, codec);
    const { timestamp, shard, sequence } = parts;
    const host = shard % 2 ** this.layout.hostBits;
    const parsed: ParsedId = { timestamp, date: new Date(timestamp), shard, host, sequence };
    if (scheme.partitions > 1) parsed.partition = parts.partition;
    if (format.prefix && codec !== this.fallback) parsed.tag = tag;
    return parsed;
  }

  build(parts: IdInput, tag: unknown): string {
    const { format, scheme } = timed(this.codecFor(tag), 'buildId');
    const { timestamp, shard, sequence, partition = 0 } = Object(parts) as IdInput;
    const timeMs = readTime('timestamp', timestamp);
    if (timeMs < scheme.startMs || timeMs >= scheme.endMs)
      throw wrongArgument('timestamp', span(scheme), timeMs);
    const below = (name: string, value: unknown, limit: number): number =>
      Number(readWhole(name, value, BigInt(limit - 1)));
    const id = scheme.compose(
      timeMs,
      below('shard', shard, scheme.shards),
      below('sequence', sequence, scheme.sequences),
    );
    return format.print(id + BigInt(below('partition', partition, scheme.partitions)));
  }

  /** Both ends count. A span that reaches outside the layout's time is cut to it. */
  range(from: unknown, to: unknown, tag: unknown): { min: string; max: string } {
    const { format, scheme } = timed(this.codecFor(tag), 'idRange');
    const [fromMs, toMs] = [readTime('from', from), readTime('to', to)];
    if (toMs < fromMs) throw wrongArgument('to', `${fromMs} (from) or later`, toMs);
    if (toMs < scheme.startMs) throw wrongArgument('to', span(scheme), toMs);
    if (fromMs >= scheme.endMs) throw wrongArgument('from', span(scheme), fromMs);
    const min = scheme.compose(Math.max(fromMs, scheme.startMs), 0, 0);
    const max = scheme.compose(Math.min(toMs, scheme.endMs - 1), scheme.shards - 1, scheme.sequences - 1);
    return { min: format.print(min), max: format.print(max + BigInt(scheme.partitions - 1)) };
  }

  private codecFor(tag: unknown): Codec {
    return this.declared.get(readTag(tag)) ?? this.fallback;
  }

  /** The one declared tag whose prefix and format an ID has, unless it has the default's. */
  private tagOf(id: unknown): string | undefined {
    if (typeof id !== 'string') return undefined;
    const matches = this.prefixed.filter(([, codec]) => codec.normalize(id));
    if (matches.length === 0 || this.fallback.format?.parse(id) !== undefined) return undefined;
    if (matches.length === 1) return matches[0]![0];
    const tags = matches.map(([tag]) => quote(tag)).join(' and ');
    throw new IdGenError(
      'INVALID_ID',
      `${quote(id)} has the format of ${tags}. Name its tag: parseId(id, tag).`,
    );
  }
}

function isId(value: unknown): value is Id {
  return typeof value === 'string' || typeof value === 'bigint' || typeof value === 'number';
}

function timed({ format, scheme, settings }: Codec, method: string): { format: Format; scheme: Scheme } {
  if (format && scheme) return { format, scheme };
  const { strategy } = settings;
  const message = `${method} works on ordered, snowflake and timestamp IDs. This tag's strategy is ${strategy}.`;
  throw new IdGenError('WRONG_STRATEGY', message, { strategy });
}

function readTime(name: string, value: unknown): number {
  const timeMs = toTimeMs(value);
  if (timeMs === undefined) throw wrongArgument(name, TIME_RULE, value);
  return timeMs;
}

function span({ startMs, endMs }: Scheme): string {
  return `a time in Unix ms from ${new Date(startMs).toISOString()} until ${new Date(endMs).toISOString()}`;
}
