import { IdGenError } from '../errors.js';
import type { Batcher } from '../batching/batcher.js';
import type { Clock } from '../batching/clock.js';
import {
  bigintFormatter,
  MAX_SAFE,
  numberFormatter,
  partitionedFormatter,
  type Formatter,
  unsafeNumber,
} from '../id/run.js';
import { isCounted } from '../strategies/index.js';
import { type Call, type IdType, wrongArgument } from './arguments.js';
import type { Codec } from './codec.js';

/** Where one call's numbers come from, and how they are written. */
export interface Route {
  readonly generator: Generator;
  readonly batcher: Batcher;
  readonly formatter: Formatter;
  readonly atLeast: bigint | undefined;
}

export interface Source {
  batcherFor(tag: string, scope: string): Batcher;
  /** For IDs that are not numbers. */
  textFormatter?(scope: string): Formatter;
}

/** One declaration: checks what a call asks of it, and finds the call's route. */
export class Generator {
  readonly worksFromMemory: boolean;
  /** Each tag has a batcher of its own. */
  readonly keyed: boolean;
  private readonly takesScope: boolean;

  constructor(
    readonly codec: Codec,
    private readonly source: Source,
    private readonly clock: Clock,
  ) {
    const { strategy } = codec.settings;
    this.worksFromMemory = strategy === 'snowflake' || strategy === 'segment' || strategy === 'uuid';
    this.keyed = isCounted(codec.settings);
    this.takesScope = strategy === 'counter' || strategy === 'serial';
  }

  route(tag: string, as: IdType, { partition, scope, atLeast }: Call): Route {
    if (!this.takesScope && (scope !== undefined || atLeast !== undefined)) {
      throw this.unfit(scope === undefined ? 'atLeast' : 'scope', 'counter and serial');
    }
    const formatter = this.partitioned(this.formatterFor(as, scope ?? ''), partition);
    return { generator: this, batcher: this.source.batcherFor(tag, scope ?? ''), formatter, atLeast };
  }

  unfit(what: string, strategies: string, advice = ''): IdGenError {
    const { strategy } = this.codec.settings;
    const message = `${what} works with the strategies ${strategies}. This tag's is ${strategy}. ${advice}`;
    return new IdGenError('WRONG_STRATEGY', message.trim(), { strategy });
  }

  private formatterFor(as: IdType, scope: string): Formatter {
    const { format, scheme } = this.codec;
    if (as === 'string') return format ?? this.source.textFormatter!(scope);
    if (!format) throw this.unfit(`An ID as a ${as}`, 'that make numbers', 'Ask for a string.');
    if (as === 'bigint') return bigintFormatter;
    // Refused from the first day, and not on the day when the IDs pass 2^53.
    if (scheme && scheme.maxId > MAX_SAFE) throw unsafeNumber("This tag's IDs go");
    return numberFormatter;
  }

  private partitioned(formatter: Formatter, partition: bigint | undefined): Formatter {
    const partitions = this.codec.scheme?.partitions ?? 1;
    if (partition === undefined) {
      return partitions === 1
        ? formatter
        : partitionedFormatter(formatter, () => this.clock.random(partitions));
    }
    if (partitions === 1)
      throw this.unfit('partition', 'ordered and snowflake, in a layout with partitionBits');
    if (partition >= partitions)
      throw wrongArgument('partition', `below ${partitions}: pass key % ${partitions}`, partition);
    return partitionedFormatter(formatter, () => Number(partition));
  }
}
