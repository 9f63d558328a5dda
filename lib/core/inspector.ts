import { IdGenError, quote } from '../errors.js';
import type { Format } from '../id/format.js';
import type { Layout } from '../id/layout.js';
import type { Id } from '../id/run.js';
import type { Scheme } from '../id/scheme.js';
import { OpaqueScopes } from '../counters/scopes.js';
import { LruCache } from '../plumbing/lru-cache.js';
import { declarationOf, type Declarations } from './settings.js';
import { TIME_RULE, toTimeMs } from '../options/layout.js';
import { readTag, readWhole, wrongArgument } from '../options/call.js';
import { DEFAULT_TAG } from '../options/names.js';
import { readGenerator } from '../strategies/index.js';
import type { IdFormat } from '../generators/format.js';
import type { Declaration } from '../generators/strategy.js';

export interface ParsedId {
  /** Unix ms. */
  timestamp: number;
  date: Date;
  /** A UUID has no shard, host or sequence, and gives 0 for each. */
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
  /** The tag, if it is declared with a prefix. */
  readonly prefixedTag: string | undefined;
}

/** Any text can be a tag, so only the latest undeclared ones keep their formats. */
const RECENT_TAGS = 1000;
const WITH_TIME = 'ordered, snowflake and timestamp IDs, and UUIDs of version 7';

type Span = Pick<Scheme, 'startMs' | 'endMs'>;

/** Reads and builds the IDs of every tag. It needs no store. */
export class Inspector {
  readonly layout: Layout;
  readonly opaqueScopes: OpaqueScopes;
  private readonly declared = new Map<unknown, TagFormat>();
  private readonly undeclared = new LruCache<TagFormat>(RECENT_TAGS);
  private readonly prefixed: TagFormat[] = [];
  private readonly hostMask: number;
  /** Reads the IDs that are given with no tag. */
  private readonly untagged: TagFormat;

  constructor(private readonly declarations: Declarations) {
    const { layout, generators } = declarations;
    this.layout = layout;
    this.hostMask = 2 ** layout.hostBits - 1;
    for (const [tag, declaration] of generators) {
      const made = this.make(tag, declaration);
      this.declared.set(tag, made);
      if (made.format.prefix) this.prefixed.push(made);
    }
    const fallback = generators.get(DEFAULT_TAG) ?? declarations.default;
    this.untagged = this.make(DEFAULT_TAG, fallback ?? readGenerator({}, layout, 'default'));
    const tags = [DEFAULT_TAG, ...generators.keys()];
    this.opaqueScopes = new OpaqueScopes(
      tags.map((tag) => [tag, (this.declared.get(tag) ?? this.untagged).format]),
    );
  }

  formatOf(givenTag: unknown): TagFormat {
    if (givenTag === undefined) return this.untagged;
    const known = this.declared.get(givenTag);
    if (known) return known;
    const tag = readTag(givenTag);
    return (
      this.declared.get(tag) ??
      this.undeclared.get(tag, () => this.make(tag, declarationOf(this.declarations, tag)))
    );
  }

  normalize(id: unknown, tag: unknown): string {
    const found = this.formatOf(tag);
    const text = isId(id) ? found.format.normalize(id) : undefined;
    if (text === undefined) throw notAnId(id, found);
    return text;
  }

  encode(stored: unknown, tag: unknown): string {
    const { format } = this.formatOf(tag);
    const text = isId(stored) ? format.encode(stored) : undefined;
    if (text === undefined) throw notStored(stored, format);
    return text;
  }

  decode(text: unknown, tag: unknown): string {
    const found = this.formatOf(tag);
    const stored = typeof text === 'string' ? found.format.decode(text) : undefined;
    if (stored === undefined) throw notAnId(text, found);
    return stored;
  }

  parse(id: unknown, tag: unknown): ParsedId {
    const found = tag === undefined && typeof id === 'string' ? this.formatByPrefix(id) : this.formatOf(tag);
    const parts = isId(id) ? found.format.partsOf?.(id) : undefined;
    if (!parts) throw noParts(id, found);
    const { timestamp, shard, sequence } = parts;
    const parsed: ParsedId = {
      timestamp,
      date: new Date(timestamp),
      shard,
      host: shard & this.hostMask,
      sequence,
    };
    if (this.layout.partitionBits > 0 && (found.format.scheme?.partitions ?? 1) > 1)
      parsed.partition = parts.partition;
    if (found.prefixedTag !== undefined) parsed.tag = found.prefixedTag;
    return parsed;
  }

  build(parts: IdInput, tag: unknown): string {
    const { format, scheme } = timed(
      this.formatOf(tag),
      'buildId works on ordered, snowflake and timestamp IDs',
    );
    const { timestamp, shard, sequence, partition = 0 }: IdInput = Object(parts);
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
    const { startMs, endMs, boundsAt } = timelineOf(this.formatOf(tag));
    const [fromMs, toMs] = [readTime('from', from), readTime('to', to)];
    if (toMs < fromMs) throw wrongArgument('to', `${fromMs} (from) or later`, toMs);
    if (toMs < startMs) throw wrongArgument('to', span({ startMs, endMs }), toMs);
    if (fromMs >= endMs) throw wrongArgument('from', span({ startMs, endMs }), fromMs);
    return { min: boundsAt(Math.max(fromMs, startMs)).min, max: boundsAt(Math.min(toMs, endMs - 1)).max };
  }

  /** A warning for each prefix that several declared tags have. */
  sharedPrefixes(): string[] {
    return [...new Set(this.prefixed.map(({ format }) => format.prefix))].flatMap((prefix) => {
      const sharing = this.prefixed.filter(({ format }) => format.prefix === prefix);
      const tags = sharing.map(({ prefixedTag }) => quote(prefixedTag)).join(' and ');
      return sharing.length > 1
        ? `The tags ${tags} have the same prefix, ${quote(prefix)}, so an ID of one can pass for the other's. Give each its own.`
        : [];
    });
  }

  private make(tag: string, declaration: Declaration): TagFormat {
    const format = declaration.strategy.format(declaration.settings, this.layout, tag);
    return {
      declaration,
      format,
      prefixedTag: format.prefix && this.declarations.generators.has(tag) ? tag : undefined,
    };
  }

  /** The one declared tag whose prefix and format an ID has, unless it has the default's. */
  private formatByPrefix(id: string): TagFormat {
    const { prefixed, untagged } = this;
    if (prefixed.length === 0) return untagged;
    const candidates = prefixed.filter(({ format }) => id.startsWith(format.prefix));
    const { numbers, partsOf } = untagged.format;
    if (candidates.length === 0 || (numbers ? numbers.read(id) : partsOf?.(id))) return untagged;
    // With one candidate, the caller's reading of the ID is the only one.
    const [only] = candidates;
    if (candidates.length === 1 && only?.format.partsOf) return only;
    const matches = candidates.filter(({ format }) => format.normalize(id));
    if (matches.length <= 1) return matches[0] ?? untagged;
    const tags = matches.map(({ prefixedTag }) => quote(prefixedTag)).join(' and ');
    throw new IdGenError(
      'INVALID_ID',
      `${quote(id)} has the format of ${tags}. Name its tag: parseId(id, tag).`,
    );
  }
}

function isId(value: unknown): value is Id {
  return typeof value === 'string' || typeof value === 'bigint' || typeof value === 'number';
}

function invalidId(id: unknown, problem: string, advice: string): IdGenError {
  const isRounded = typeof id === 'number' && id > Number.MAX_SAFE_INTEGER;
  const cause = isRounded
    ? 'A number above 2^53 has lost digits already: keep IDs as strings or bigints.'
    : advice;
  return new IdGenError('INVALID_ID', `${quote(id)} ${problem}. ${cause}`);
}

function notAnId(id: unknown, { declaration, format }: TagFormat): IdGenError {
  const prefix = format.prefix ? `, after the prefix ${quote(format.prefix)}` : '';
  const shape = format.encoding ? `${format.encoding} text` : 'text';
  return invalidId(
    id,
    'is not an ID',
    `Expected ${shape} from the strategy ${declaration.strategy.name}${prefix}.`,
  );
}

function notStored(stored: unknown, format: IdFormat): IdGenError {
  const forms = {
    number: 'a whole number that fits the layout',
    uuid: 'a UUID',
    text: "text in the tag's pattern",
  };
  return invalidId(stored, 'cannot be encoded', `Expected ${forms[format.stored]}.`);
}

function noParts(id: unknown, found: TagFormat): IdGenError {
  if (!found.format.partsOf) return wrongStrategy(found, `parseId works on ${WITH_TIME}`);
  const fits = isId(id) && found.format.normalize(id) !== undefined;
  return fits ? invalidId(id, 'holds no time', 'Only a UUID of version 7 does.') : notAnId(id, found);
}

function wrongStrategy({ declaration }: TagFormat, rule: string): IdGenError {
  const strategy = declaration.strategy.name;
  return new IdGenError('WRONG_STRATEGY', `${rule}. This tag's strategy is ${strategy}.`, { strategy });
}

function timed(found: TagFormat, rule: string): { format: Format; scheme: Scheme } {
  const { numbers, scheme } = found.format;
  if (numbers && scheme) return { format: numbers, scheme };
  throw wrongStrategy(found, rule);
}

/** The times that a tag's IDs can hold, and the lowest and the highest ID of each. */
function timelineOf(found: TagFormat): Span & { boundsAt: NonNullable<IdFormat['boundsAt']> } {
  const { boundsAt } = found.format;
  if (boundsAt) return { startMs: 0, endMs: 2 ** 48, boundsAt };
  const { format, scheme } = timed(found, `idRange works on ${WITH_TIME}`);
  const { startMs, endMs, shards, sequences, partitions } = scheme;
  return {
    startMs,
    endMs,
    boundsAt: (timeMs) => ({
      min: format.print(scheme.compose(timeMs, 0, 0)),
      max: format.print(scheme.compose(timeMs, shards - 1, sequences - 1) + BigInt(partitions - 1)),
    }),
  };
}

function readTime(name: string, value: unknown): number {
  const timeMs = toTimeMs(value);
  if (timeMs === undefined) throw wrongArgument(name, TIME_RULE, value);
  return timeMs;
}

function span({ startMs, endMs }: Span): string {
  return `a time in Unix ms from ${new Date(startMs).toISOString()} until ${new Date(endMs).toISOString()}`;
}
