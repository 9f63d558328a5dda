import type { Batcher } from '../batching/batcher.js';
import type { Supplier } from '../batching/supplier.js';
import { IdGenError } from '../errors.js';
import {
  bigintFormatter,
  type Formatter,
  type Id,
  type IdType,
  MAX_SAFE,
  numberFormatter,
  partitionedFormatter,
  unsafeNumber,
} from '../id/run.js';
import { type Call, NO_OPTIONS, wrongArgument } from '../options/call.js';
import type { Clock } from '../plumbing/clock.js';
import type { CounterControls } from './controls.js';
import type { IdFormat } from './format.js';

/** A tag, and what follows from its declaration. */
export interface Tag {
  readonly name: string;
  readonly strategy: { readonly name: string; readonly takes?: readonly (keyof Call)[] };
  readonly format: IdFormat;
}

/** Serves one tag: checks what a call asks for, and finds the formatter for its IDs. */
export abstract class Generator {
  readonly format: IdFormat;
  /** The formatter of a call for a string with no options, which most calls are. */
  private plain: Formatter | undefined = undefined;

  constructor(
    protected readonly tag: Tag,
    protected readonly clock: Clock,
  ) {
    this.format = tag.format;
  }

  /** One ID, or with `count`, an array. */
  abstract take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]>;

  takeSync(_call: Call): string {
    throw this.wrongStrategy(
      'nextSync',
      'snowflake, segment and uuid',
      'It needs a store for each call: use next().',
    );
  }

  controls(): CounterControls {
    throw this.wrongStrategy('Reading or raising a counter', 'counter, segment and serial');
  }

  /** For a declared tag, at boot. */
  async open(): Promise<void> {}

  /** Where its numbers come from, if that is one place. */
  get supplier(): Supplier | undefined {
    return undefined;
  }

  wrongStrategy(what: string, strategies: string, advice = ''): IdGenError {
    const strategy = this.tag.strategy.name;
    const message = `${what} works with the strategies ${strategies}. This tag's is ${strategy}. ${advice}`;
    return new IdGenError('WRONG_STRATEGY', message.trim(), { strategy });
  }

  protected formatterFor(as: IdType, call: Call): Formatter {
    if (call === NO_OPTIONS && as === 'string') return (this.plain ??= this.makeFormatter(as, call));
    return this.makeFormatter(as, call);
  }

  protected checkOptions(call: Call): void {
    if (call.scope !== undefined) this.checkTakes('scope', 'counter and serial');
    if (call.atLeast !== undefined) this.checkTakes('atLeast', 'counter and serial');
    if (call.date !== undefined) this.checkTakes('date', 'serial');
    if (call.timeZone !== undefined) this.checkTakes('timeZone', 'serial');
    if (call.values !== undefined) this.checkTakes('values', 'serial');
    if (call.series !== undefined) this.checkTakes('series', 'serial');
  }

  private makeFormatter(as: IdType, call: Call): Formatter {
    this.checkOptions(call);
    return this.partitioned(this.typed(as, call), call.partition);
  }

  private checkTakes(option: keyof Call, strategies: string): void {
    if (!this.tag.strategy.takes?.includes(option)) throw this.wrongStrategy(option, strategies);
  }

  private typed(as: IdType, call: Call): Formatter {
    const { format } = this;
    if (as === 'string') return format.formatter(call, this.clock);
    if (!format.numbers)
      throw this.wrongStrategy(`An ID as a ${as}`, 'that make numbers', 'Ask for a string.');
    if (as === 'bigint') return bigintFormatter;
    // Refused from the first day, and not on the day when the IDs pass 2^53.
    if (format.scheme && format.scheme.maxId > MAX_SAFE) throw unsafeNumber("This tag's IDs go");
    return numberFormatter;
  }

  private partitioned(formatter: Formatter, partition: bigint | undefined): Formatter {
    const partitions = this.format.scheme?.partitions ?? 1;
    if (partition === undefined) {
      const { clock } = this;
      return partitions === 1 ? formatter : partitionedFormatter(formatter, () => clock.random(partitions));
    }
    if (partitions === 1)
      throw this.wrongStrategy('partition', 'ordered and snowflake, in a layout with partitionBits');
    if (partition >= partitions) {
      throw wrongArgument('partition', `below ${partitions}: pass key % ${partitions}`, partition);
    }
    return partitionedFormatter(formatter, () => Number(partition));
  }
}

/** A generator whose calls all wait in one batcher. */
export class BatchedGenerator extends Generator {
  constructor(
    tag: Tag,
    clock: Clock,
    protected readonly batcher: Batcher,
  ) {
    super(tag, clock);
  }

  get busy(): boolean {
    return this.batcher.busy;
  }

  override get supplier(): Supplier {
    return this.batcher.supplier;
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const formatter = this.formatterFor(as, call);
    if (count === 0) return Promise.resolve([]);
    return this.batcherFor(count ?? 1).take(formatter, count);
  }

  override takeSync(call: Call): string {
    const id = this.batcher.takeSync(this.formatterFor('string', call));
    return typeof id === 'string' ? id : super.takeSync(call);
  }

  override async open(): Promise<void> {
    await this.supplier.open?.();
  }

  protected batcherFor(_count: number): Batcher {
    return this.batcher;
  }
}
