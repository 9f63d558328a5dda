import type { IdType } from '../id/run.js';
import type { SeriesOptions } from '../options/call.js';
import type { IdTag } from '../options/tags.js';

export type Value = string | number | bigint;

/** What a marked field reads from its object, as the options of a call. */
export interface ReadOptions {
  scope?: Value;
  partition?: Value;
  date?: Date | string;
  timeZone?: string;
  values?: Readonly<Record<string, Value>>;
  series?: SeriesOptions | null;
}

export interface WriteOptions {
  /** The transaction of the write. Gapless tags draw their numbers in it, and other tags ignore it. */
  transaction?: object;
}

/** What an ORM must know of a tag to store its IDs. */
export interface TagFacts {
  strategy: string;
  gapless: boolean;
  prefix?: string;
  encoding?: string;
  stored: 'number' | 'uuid' | 'text';
  caseSensitive: boolean;
}

/** The part of the service that entities need. */
export interface IdSource {
  /** @internal */
  nextMany(
    tag: IdTag | undefined,
    count: number,
    options: ReadOptions & WriteOptions & { as: IdType },
  ): Promise<readonly Value[]>;
  /** @internal */
  describe(tag?: IdTag): TagFacts;
  /** @internal */
  scopeOf?(scope: string, tag?: IdTag): string;
}

/** What an ORM needs besides, to store a tag's IDs and to show them. */
export interface IdService extends IdSource {
  /** @internal */
  encode(stored: Value, tag?: IdTag): string;
  /** @internal */
  decode(text: string, tag?: IdTag): string;
}
