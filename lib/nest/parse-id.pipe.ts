import { BadRequestException, Inject, Injectable, mixin } from '@nestjs/common';
import type { ArgumentMetadata, PipeTransform, Type } from '@nestjs/common';
import { IdGenError } from '../errors.js';
import { IdGenService } from './id-gen.service.js';
import type { IdTag } from '../options/tags.js';

export interface ParseIdPipeOptions {
  /** Lets `undefined` and `null` through, as for a query parameter that may be left out. */
  optional?: boolean;
}

/**
 * The canonical text of an ID that a client sent, or `undefined` if it is none. Only text counts: a JSON number
 * may have been rounded to another valid ID before it got here.
 */
export function readClientId(ids: IdGenService, value: unknown, tag?: IdTag): string | undefined {
  if (typeof value !== 'string') return undefined;
  try {
    return ids.normalizeId(value, tag);
  } catch (error) {
    if (error instanceof IdGenError && error.code === 'INVALID_ID') return undefined;
    throw error;
  }
}

/** Hands a handler the exact text of a well-formed ID, and answers 400 to anything else. */
@Injectable()
export class ParseIdPipe implements PipeTransform<unknown, string | null | undefined> {
  protected readonly tag?: IdTag;
  protected readonly options: ParseIdPipeOptions = {};

  /** The pipe for the IDs of one tag, with that tag's strategy, prefix and encoding. */
  static for(tag?: IdTag, options: ParseIdPipeOptions = {}): Type<ParseIdPipe> {
    return mixin(
      class extends ParseIdPipe {
        protected override readonly tag = tag;
        protected override readonly options = options;
      },
    );
  }

  constructor(@Inject(IdGenService) private readonly ids: IdGenService) {
    // Nest's own pipes are often written `new Pipe(options)`.
    if (!ids?.normalizeId) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        'Nest must construct ParseIdPipe. Write ParseIdPipe or ParseIdPipe.for(tag), without `new`.',
      );
    }
  }

  transform(value: unknown, { data, metatype }: ArgumentMetadata): string | null | undefined {
    const name = data ?? 'value';
    // A ValidationPipe runs first and casts to the declared type, so this is the app's fault and not a 400.
    if (metatype === Number || (metatype as unknown) === BigInt) {
      const declared = metatype?.name.toLowerCase();
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `ParseIdPipe gives a string, but the parameter "${name}" is declared as a ${declared}. Declare it as a string.`,
        { parameter: name, declared },
      );
    }
    if (this.options.optional && (value === undefined || value === null)) return value;
    const id = readClientId(this.ids, value, this.tag);
    if (id === undefined) throw new BadRequestException(`${name} must be a well-formed ID, sent as a string`);
    return id;
  }
}
