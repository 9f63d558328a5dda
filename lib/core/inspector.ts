import { IdGenError, quote } from '../errors.js';
import type { Format } from '../id/format.js';
import type { Layout } from '../id/layout.js';
import type { Id } from '../id/run.js';
import type { Scheme } from '../id/scheme.js';
import { declarationOf, type Declarations } from './settings.js';
import { TIME_RULE, toTimeMs } from '../options/layout.js';
import { readTag, readWhole, wrongArgument } from '../options/call.js';
import { DEFAULT_TAG } from '../options/names.js';
import { readGenerator } from '../strategies/index.js';
import type { Declaration, IdFormat } from '../strategies/strategy.js';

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

/** A tag's format, and the declaration that it follows from. */
export interface TagFormat {
  readonly declaration: Declaration;
  readonly format: IdFormat;
}

/** Any text can be a tag, so the formats of undeclared ones are forgotten when there are this many. */
const MAX_UNDECLARED = 1000;

/** Reads and builds the IDs of every tag. It needs no store. */
export class Inspector {
  readonly layout: Layout;
  private readonly declared = new Map<unknown, TagFormat>();
  private readonly undeclared = new Map<unknown, TagFormat>();
  private readonly prefixed: (readonly [tag: string, format: IdFormat])[] = [];
  /** Reads the IDs that are given with no tag. */
  private readonly untagged: TagFormat;

  constructor(private readonly declarations: Declarations) {
    const { layout, generators } = declarations;
    this.layout = layout;
    for (const [tag, declaration] of generators) {
      const made = this.make(tag, declaration);
      this.declared.set(tag, made);
      if (made.format.prefix) this.prefixed.push([tag, made.format]);
    }
    const fallback = generators.get(DEFAULT_TAG) ?? declarations.default;
    this.untagged = this.make(DEFAULT_TAG, fallback ?? readGenerator({}, layout, 'default'));
  }

  formatOf(givenTag: unknown): TagFormat {
    if (givenTag === undefined) return this.untagged;
    const known = this.declared.get(givenTag) ?? this.undeclared.get(givenTag);
    if (known) return known;
    const tag = readTag(givenTag);
    if (tag !== givenTag) return this.formatOf(tag);
    if (this.undeclared.size >= MAX_UNDECLARED) this.undeclared.clear();
    const made = this.make(tag, declarationOf(this.declarations, tag));
    this.undeclared.set(tag, made);
    return made;
  }

  normalize(id: unknown, tag: unknown): string {
    const found = this.formatOf(tag);
    const text = isId(id) ? found.format.normalize(id) : undefined;
    if (text === undefined) throw notAnId(id, found);
    return text;
  }

  parse(id: unknown, givenTag: unknown): ParsedId {
    const tag = givenTag === undefined ? this.tagOf(id) : readTag(givenTag);
    const found = this.formatOf(tag);
    const { format, scheme } = timed(found, 'parseId');
    const value = isId(id) ? format.parse(id) : undefined;
    const parts = value === undefined ? undefined : scheme.decompose(value);
    if (!parts) throw notAnId(id, found);
    const { timestamp, shard, sequence } = parts;
    const host = shard % 2 ** this.layout.hostBits;
    const parsed: ParsedId = { timestamp, date: new Date(timestamp), shard, host, sequence };
    if (scheme.partitions > 1) parsed.partition = parts.partition;
    if (format.prefix && this.declared.has(tag)) parsed.tag = tag;
    return parsed;
  }

  build(parts: IdInput, tag: unknown): string {
    const { format, scheme } = timed(this.formatOf(tag), 'buildId');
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
    const { format, scheme } = timed(this.formatOf(tag), 'idRange');
    const [fromMs, toMs] = [readTime('from', from), readTime('to', to)];
    if (toMs < fromMs) throw wrongArgument('to', `${fromMs} (from) or later`, toMs);
    if (toMs < scheme.startMs) throw wrongArgument('to', span(scheme), toMs);
    if (fromMs >= scheme.endMs) throw wrongArgument('from', span(scheme), fromMs);
    const min = scheme.compose(Math.max(fromMs, scheme.startMs), 0, 0);
    const max = scheme.compose(Math.min(toMs, scheme.endMs - 1), scheme.shards - 1, scheme.sequences - 1);
    return { min: format.print(min), max: format.print(max + BigInt(scheme.partitions - 1)) };
  }

  private make(tag: string, declaration: Declaration): TagFormat {
    return { declaration, format: declaration.strategy.format(declaration.settings, this.layout, tag) };
  }

  /** The one declared tag whose prefix and format an ID has, unless it has the default's. */
  private tagOf(id: unknown): string | undefined {
    if (typeof id !== 'string') return undefined;
    const matches = this.prefixed.filter(([, format]) => format.normalize(id));
    if (matches.length === 0 || this.untagged.format.numbers?.parse(id) !== undefined) return undefined;
    if (matches.length === 1) return matches[0]?.[0];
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

function notAnId(id: unknown, { declaration, format }: TagFormat): IdGenError {
  const prefix = format.prefix ? `, after the prefix ${quote(format.prefix)}` : '';
  const shape = format.numbers ? `a ${format.encoding} number` : 'text';
  const advice =
    typeof id === 'number' && Number.isInteger(id) && id > 0
      ? 'A number above 2^53 has lost digits already: keep IDs as strings or bigints.'
      : `Expected ${shape} from the strategy ${declaration.strategy.name}${prefix}.`;
  return new IdGenError('INVALID_ID', `${quote(id)} is not an ID. ${advice}`);
}

function timed(
  { format: { numbers, scheme }, declaration }: TagFormat,
  method: string,
): { format: Format; scheme: Scheme } {
  if (numbers && scheme) return { format: numbers, scheme };
  const strategy = declaration.strategy.name;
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
