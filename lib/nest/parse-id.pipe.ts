import { BadRequestException, Inject, Injectable, mixin } from '@nestjs/common';
import type { ArgumentMetadata, PipeTransform, Type } from '@nestjs/common';
import { IdGenError } from '../errors.js';
import { IdGenService } from './id-gen.service.js';
import type { IdTag } from '../options/tags.js';
import { read, whole } from '../options/values.js';

export interface ParseIdPipeOptions {
  /** Lets `undefined` and `null` through, as for a query parameter that may be left out. */
  optional?: boolean;
  /** Hands the handler what `decode` gives: the number as decimal text, or the UUID. */
  stored?: boolean;
}

export interface ParseIdListOptions extends ParseIdPipeOptions {
  /** Hands the handler an array, from IDs with commas between them, a repeated parameter, or a JSON array. */
  list: true;
  /** The most IDs in a list. Default: 100. */
  maxItems?: number | string;
}

const MAX_ITEMS = whole(1, 100_000).default(100);

/** The most IDs that a list with these options may have. */
export function maxItemsOf({ maxItems }: Pick<ParseIdListOptions, 'maxItems'>): number {
  return read(MAX_ITEMS, maxItems, 'maxItems');
}

/** An empty value is an empty list. */
function itemsOf(value: unknown): unknown[] {
  if (value === '') return [];
  return [value]
    .flat()
    .flatMap((part) => (typeof part === 'string' ? part.split(',').map((id) => id.trim()) : [part]));
}

const NUMBER_TYPES: readonly unknown[] = [Number, BigInt];

/** What one of the service's methods gives. A mock of the service may lack it, or give nothing. */
function ask(ids: IdGenService, method: 'normalizeId' | 'decode', id: string, tag?: IdTag): string {
  const answer: unknown = ids[method]?.(id, tag);
  if (typeof answer === 'string') return answer;
  throw new IdGenError(
    'INVALID_ARGUMENT',
    `IdGenService has been replaced by a mock whose ${method}() is missing or gives no string, so IDs cannot be ` +
      'checked. Give the mock that method, or keep the real service and override ID_GEN_STORE with memoryStore().',
  );
}

/** Nest's own pipes are often written `new Pipe(options)`. A mock of the service is none of these. */
function isPipeArgument(given: unknown): boolean {
  return (
    Object(given) !== given ||
    Object.keys(Object(given)).some((key) => ['optional', 'stored', 'list'].includes(key))
  );
}

/**
 * The canonical text of an ID that a client sent, or `undefined` if it is none. Only text counts: a JSON number
 * may have been rounded to another valid ID before it got here.
 */
export function readClientId(ids: IdGenService, value: unknown, tag?: IdTag): string | undefined {
  if (typeof value !== 'string') return undefined;
  try {
    return ask(ids, 'normalizeId', value, tag);
  } catch (error) {
    if (error instanceof IdGenError && error.code === 'INVALID_ID') return undefined;
    throw error;
  }
}

/** The rest of the sentence that tells a client why its values were refused. It repeats none of them. */
export function problemWith(values: unknown[], tag: IdTag | undefined): string {
  return values.every((value) => typeof value === 'string') && tag !== undefined
    ? `is not a well-formed ${tag} ID`
    : 'must be a well-formed ID, sent as a string';
}

/** Hands a handler the exact text of a well-formed ID, and answers 400 to anything else. */
@Injectable()
export class ParseIdPipe<Result extends string | string[] = string> implements PipeTransform<
  unknown,
  Result | null | undefined
> {
  protected readonly tag?: IdTag;
  protected readonly options: ParseIdPipeOptions = {};
  /** Set for a list. */
  protected readonly maxItems?: number;

  /** The pipe for the IDs of one tag, with that tag's strategy, prefix and encoding. */
  static for(tag: IdTag | undefined, options: ParseIdListOptions): Type<ParseIdPipe<string[]>>;
  static for(tag?: IdTag, options?: ParseIdPipeOptions): Type<ParseIdPipe>;
  static for(tag?: IdTag, options: Partial<ParseIdListOptions> = {}): Type<ParseIdPipe<string | string[]>> {
    const maxItems = options.list ? maxItemsOf(options) : undefined;
    return mixin(
      class extends ParseIdPipe {
        protected override readonly tag = tag;
        protected override readonly options = options;
        protected override readonly maxItems = maxItems;
      },
    );
  }

  constructor(@Inject(IdGenService) private readonly ids: IdGenService) {
    if (isPipeArgument(ids)) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        'Nest must construct ParseIdPipe. Write ParseIdPipe or ParseIdPipe.for(tag), without `new`.',
      );
    }
  }

  transform(value: unknown, { data, metatype }: ArgumentMetadata): Result | null | undefined {
    const name = data ?? 'value';
    // A ValidationPipe runs first and casts to the declared type, so this is the app's fault and not a 400.
    if (metatype && NUMBER_TYPES.includes(metatype)) {
      const declared = metatype.name.toLowerCase();
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `ParseIdPipe gives a string, but the parameter "${name}" is declared as a ${declared}. Declare it as a string.`,
        { parameter: name, declared },
      );
    }
    if (this.options.optional && (value === undefined || value === null)) return value;
    const { maxItems } = this;
    if (maxItems === undefined) return this.readId(value, name) as Result;
    const items = itemsOf(value);
    if (items.length > maxItems) throw new BadRequestException(`${name} must have at most ${maxItems} IDs`);
    return items.map((item) => this.readId(item, `each value in ${name}`)) as Result;
  }

  private readId(value: unknown, name: string): string {
    const id = readClientId(this.ids, value, this.tag);
    if (id === undefined) throw new BadRequestException(`${name} ${problemWith([value], this.tag)}`);
    return this.options.stored ? ask(this.ids, 'decode', id, this.tag) : id;
  }
}
