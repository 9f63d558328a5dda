import { refuseOthers } from '../batching/together.js';
import type {
  AuditReport,
  CounterControls,
  CountersPage,
  Numbers,
  RaiseResult,
} from '../generators/controls.js';
import type { StoreCall } from '../plumbing/monitor.js';
import { assignIds, type EntityClass } from '../entities/assign.js';
import type { WriteOptions } from '../entities/source.js';
import { IdGenError, type IdGenErrorCode, quote } from '../errors.js';
import { type Layout, MAX_ID } from '../id/layout.js';
import type { Id, IdType } from '../id/run.js';
import {
  type AuditOptions,
  type CounterOptions,
  type CountersOptions,
  type RaiseOptions,
  readCallOf,
  wrongArgument,
  readPage,
  readWhole,
  type IdOf,
  type NextManyOptions,
  type NextOptions,
  readCall,
  readCount,
  readTag,
  readType,
} from '../options/call.js';
import type { AnyTag, IdTag, TaggedId } from '../options/tags.js';
import type { IdFormat, ParsedSerial } from '../generators/format.js';
import type { Generators } from './generators.js';
import type { IdInput, ParsedId, Time } from './inspector.js';
import type { IdGenHealth } from './checks.js';
import type { Runtime } from './runtime.js';
import { isGapless } from './settings.js';
import { STRATEGIES, type StrategyName } from '../strategies/index.js';

const OF_COUNTER = ['scope', 'date', 'timeZone', 'values', 'series'];

/** Counts since boot. */
export interface IdGenStats {
  issued: Record<StrategyName, number>;
  storeCalls: number;
  retries: number;
  fences: number;
  hostChanges: number;
  errors: Partial<Record<IdGenErrorCode, number>>;
}

export interface TagDescription extends Pick<IdFormat, 'prefix' | 'encoding' | 'stored' | 'caseSensitive'> {
  readonly strategy: string;
  readonly gapless: boolean;
}

/** Issues and reads IDs. Every failure is an `IdGenError`. */
export class IdGen {
  readonly layout: Layout;
  // Truly private, so that logging this object cannot reach a password.
  readonly #runtime: Runtime;
  readonly #generators: Generators;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#generators = runtime.generators;
    this.layout = runtime.inspector.layout;
  }

  /** A new ID as a string, which is safe in JSON. A tag that was not declared is served by the default generator. */
  next<Tag extends IdTag = AnyTag>(tag?: Tag, options?: NextOptions): Promise<TaggedId<Tag>> {
    return this.#take(tag, 'string', options) as Promise<string>;
  }

  /** The number alone, without the tag's prefix and encoding. */
  nextBigInt(tag?: IdTag, options?: NextOptions): Promise<bigint> {
    return this.#take(tag, 'bigint', options) as Promise<bigint>;
  }

  /** For counters, and for layouts of at most 53 bits such as `'safe-integer'`. */
  nextNumber(tag?: IdTag, options?: NextOptions): Promise<number> {
    return this.#take(tag, 'number', options) as Promise<number>;
  }

  /** Exactly `count` IDs, in order. At most 1,000,000. */
  nextMany<As extends IdType = 'string', Tag extends IdTag = AnyTag>(
    tag: Tag | undefined,
    count: number,
    options?: NextManyOptions<As>,
  ): Promise<{ string: TaggedId<Tag>; bigint: bigint; number: number }[As][]> {
    try {
      const [wanted, call] = [readCount(count), readCall(options, 'as')];
      return this.#generators.of(tag).take(readType(options), wanted, call) as Promise<IdOf<As>[]>;
    } catch (error) {
      refuseOthers(error);
      return Promise.reject(this.#runtime.monitor.failed(error));
    }
  }

  /** For the strategies that work from memory: `snowflake`, `segment` and `uuid`. */
  nextSync<Tag extends IdTag = AnyTag>(tag?: Tag, options?: NextOptions): TaggedId<Tag> {
    try {
      return this.#generators.of(tag).takeSync(readCall(options));
    } catch (error) {
      throw this.#runtime.monitor.failed(error);
    }
  }

  /** `next`, and a debug log of the ID with its time and host. */
  async getId<Tag extends IdTag = AnyTag>(tag?: Tag, options?: NextOptions): Promise<TaggedId<Tag>> {
    const id = await this.next(tag, options);
    const name = readTag(tag);
    const parts =
      this.#runtime.inspector.formatOf(name).format.scheme && this.#runtime.inspector.parse(id, name);
    const origin = parts ? `, made at ${parts.date.toISOString()} on host ${parts.host}` : '';
    this.#runtime.monitor.log.debug(`${quote(name)} got the ID ${quote(id)}${origin}.`);
    return id;
  }

  /** Fills the empty `@GeneratedId()` fields of one object or many. `entityClass` says what plain objects stand for. */
  assign<T>(objectOrObjects: T, entityClass?: EntityClass, options?: WriteOptions): Promise<T> {
    return assignIds(this, objectOrObjects, entityClass, options);
  }

  /** The ID that the next call with these options would get. It takes nothing, so another call may get it first. */
  peek(tag?: IdTag, options?: CounterOptions): Promise<string> {
    return this.#control(tag, (counters) => counters.peek(readCallOf(options, ...OF_COUNTER)));
  }

  /** Tells a counter that `used` and all below it are in use. It never lowers one, and issues nothing. */
  raise(tag: IdTag | undefined, used: Id, options?: RaiseOptions): Promise<RaiseResult> {
    return this.#control(tag, (counters) =>
      counters.raise(
        readWhole('The number', used, MAX_ID),
        readCallOf(options, ...OF_COUNTER, 'transaction'),
      ),
    );
  }

  /** One page of the scopes and periods that a tag has counted in. */
  counters(tag?: IdTag, options?: CountersOptions): Promise<CountersPage> {
    return this.#control(tag, (counters) => {
      const call = readCallOf(options, 'after', 'limit', 'scope', 'series');
      return counters.list(readPage(options), call);
    });
  }

  /** Compares the numbers that one scope of a `serial` has stored, in any order, with those that it has issued. */
  audit(tag: IdTag | undefined, numbers: Numbers, options?: AuditOptions): Promise<AuditReport> {
    return this.#control(tag, ({ audit }) => {
      if (!audit) throw this.#generators.of(tag).wrongStrategy('audit', 'serial');
      if (
        typeof numbers !== 'object' ||
        numbers === null ||
        !(Symbol.iterator in numbers || Symbol.asyncIterator in numbers)
      )
        throw wrongArgument('numbers', 'an array, or another iterable of text', numbers);
      return audit(numbers, readCallOf(options, 'scope', 'series', 'date', 'from'), options?.from);
    });
  }

  /** Erases a scope's counters and patterns, for a tenant that is deleted. If it is called again, it counts from the start. */
  forget(tag: IdTag | undefined, options: Required<Pick<NextOptions, 'scope'>>): Promise<void> {
    return this.#control(tag, ({ forget }) => {
      if (!forget) throw this.#generators.of(tag).wrongStrategy('forget', 'counter and serial');
      return forget(readCallOf(options, 'scope'));
    });
  }

  /** The parts of a `serial`'s number. Throws `INVALID_ID` for text that the pattern does not print. */
  parseSerial(text: string, tag?: IdTag, options?: Pick<NextOptions, 'series'>): ParsedSerial {
    const { format, declaration } = this.#runtime.inspector.formatOf(tag);
    if (format.parseSerial) return format.parseSerial(text, readCallOf(options, 'series', 'scope'));
    const strategy = declaration.strategy.name;
    throw new IdGenError(
      'WRONG_STRATEGY',
      `parseSerial works on a serial. This tag's strategy is ${strategy}.`,
      { strategy },
    );
  }

  /** The parts of an `ordered`, `snowflake` or `timestamp` ID, or a UUID's time. An ID with a prefix needs no tag. */
  parseId(id: Id, tag?: IdTag): ParsedId {
    return this.#runtime.inspector.parse(id, tag);
  }

  /** The ID as the tag's generator would write it. Throws `INVALID_ID` if it has another shape. */
  normalizeId<Tag extends IdTag = AnyTag>(id: Id, tag?: Tag): TaggedId<Tag> {
    return this.#runtime.inspector.normalize(id, tag);
  }

  /** The tag's text for a stored number or UUID. */
  encode<Tag extends IdTag = AnyTag>(stored: Id, tag?: Tag): TaggedId<Tag> {
    return this.#runtime.inspector.encode(stored, tag);
  }

  /** The stored form of the tag's text: the number as decimal text, or the UUID. Else it throws `INVALID_ID`. */
  decode(text: string, tag?: IdTag): string {
    return this.#runtime.inspector.decode(text, tag);
  }

  /** The reverse of `parseId`. It reserves nothing, so the result may be an ID that is in use. */
  buildId(parts: IdInput, tag?: IdTag): string {
    return this.#runtime.inspector.build(parts, tag);
  }

  /** The lowest and the highest ID that can be made from `from` to `to`, both included. */
  idRange(from: Time, to: Time, tag?: IdTag): { min: string; max: string } {
    return this.#runtime.inspector.range(from, to, tag);
  }

  /** What a tag's IDs are, for code that stores them. */
  describe(tag?: IdTag): TagDescription {
    const { declaration, format } = this.#runtime.inspector.formatOf(tag);
    const { prefix, encoding, stored, caseSensitive } = format;
    return {
      strategy: declaration.strategy.name,
      gapless: isGapless(declaration),
      prefix,
      encoding,
      stored,
      caseSensitive,
    };
  }

  /** @internal The scope that an entity counts in: for an opaque ID, its number. */
  scopeOf(scope: string, tag?: IdTag): string {
    const { inspector } = this.#runtime;
    return inspector.opaqueScopes.find(scope, inspector.formatOf(tag).format)?.number ?? scope;
  }

  /** @internal Learns which transaction is open now, for a gapless call that comes after an `await`. */
  async join(transaction: object): Promise<object> {
    return Object((await this.#runtime.stores.ledger?.ledger.join?.(transaction)) ?? transaction);
  }

  stats(): IdGenStats {
    const { monitor } = this.#runtime;
    const issued = Object.fromEntries(STRATEGIES.map(({ name }) => [name, monitor.issuedBy(name).count]));
    return { issued: issued as IdGenStats['issued'], ...monitor.counts, errors: { ...monitor.errors } };
  }

  /** Asks each host that is up to answer now. Never rejects. */
  health(): Promise<IdGenHealth> {
    return this.#runtime.health();
  }

  /** Tells the listener of each answered call to Redis or the ledger. Returns how to stop. */
  observe(listener: (call: StoreCall) => void): () => void {
    return this.#runtime.monitor.observe(listener);
  }

  #control<T>(tag: unknown, work: (counters: CounterControls) => Promise<T>): Promise<T> {
    try {
      return work(this.#generators.of(tag).controls());
    } catch (error) {
      return Promise.reject(this.#runtime.monitor.failed(error));
    }
  }

  #take(tag: unknown, as: IdType, options: NextOptions | undefined): Promise<Id | Id[]> {
    try {
      return this.#generators.of(tag).take(as, undefined, readCall(options));
    } catch (error) {
      return Promise.reject(this.#runtime.monitor.failed(error));
    }
  }
}
