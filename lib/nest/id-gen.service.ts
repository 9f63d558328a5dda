import { Inject, Injectable } from '@nestjs/common';
import { quote } from '../errors.js';
import type { IdGenStats, StoreCall } from '../batching/monitor.js';
import type { Layout } from '../id/layout.js';
import type { Id } from '../id/run.js';
import { type IdType, type NextOptions, readTag } from '../core/arguments.js';
import type { IdInput, ParsedId, Time } from '../core/inspector.js';
import type { Issuer } from '../core/issuer.js';
import type { IdGenHealth, Runtime } from '../core/runtime.js';
import { assignIds, type EntityClass } from '../entities/assign.js';
import type { IdTag } from '../options/tags.js';
import { RUNTIME } from './tokens.js';

export type IdOf<As extends IdType> = { string: string; bigint: bigint; number: number }[As];

export interface NextManyOptions<As extends IdType = IdType> extends NextOptions {
  /** Default: `'string'`. */
  as?: As;
}

/** Issues and reads IDs. Every failure is an `IdGenError`. */
@Injectable()
export class IdGenService {
  readonly layout: Layout;
  // Truly private, so that logging the service cannot reach a password.
  readonly #runtime: Runtime;
  readonly #issuer: Issuer;

  constructor(@Inject(RUNTIME) runtime: Runtime) {
    this.#runtime = runtime;
    this.#issuer = runtime.issuer;
    this.layout = runtime.inspector.layout;
  }

  /** A new ID as a string, which is safe in JSON. A tag that was not declared is served by the default generator. */
  next(tag?: IdTag, options?: NextOptions): Promise<string> {
    return this.#issuer.next(tag, 'string', options) as Promise<string>;
  }

  /** The number alone, without the tag's prefix and encoding. */
  nextBigInt(tag?: IdTag, options?: NextOptions): Promise<bigint> {
    return this.#issuer.next(tag, 'bigint', options) as Promise<bigint>;
  }

  /** For counters, and for layouts of at most 53 bits such as `'safe-integer'`. */
  nextNumber(tag?: IdTag, options?: NextOptions): Promise<number> {
    return this.#issuer.next(tag, 'number', options) as Promise<number>;
  }

  /** Exactly `count` IDs, in order. At most 1,000,000. */
  nextMany<As extends IdType = 'string'>(
    tag: IdTag | undefined,
    count: number,
    options?: NextManyOptions<As>,
  ): Promise<IdOf<As>[]> {
    return this.#issuer.nextMany(tag, count, options) as Promise<IdOf<As>[]>;
  }

  /** For the strategies that work from memory: `snowflake`, `segment` and `uuid`. */
  nextSync(tag?: IdTag, options?: NextOptions): string {
    return this.#issuer.nextSync(tag, options);
  }

  /** `next`, and a debug log of the ID with its time and host. */
  async getId(tag?: IdTag, options?: NextOptions): Promise<string> {
    const id = await this.next(tag, options);
    const name = readTag(tag);
    const parts = this.#issuer.generatorOf(name).codec.scheme && this.#runtime.inspector.parse(id, name);
    const origin = parts ? `, made at ${parts.date.toISOString()} on host ${parts.host}` : '';
    this.#runtime.monitor.log.debug(`${quote(name)} got the ID ${quote(id)}${origin}.`);
    return id;
  }

  /** Fills the empty `@GeneratedId()` fields of one object or many. `entityClass` says what plain objects stand for. */
  assign<T>(objectOrObjects: T, entityClass?: EntityClass): Promise<T> {
    return assignIds(this, objectOrObjects, entityClass);
  }

  /** The parts of an `ordered`, `snowflake` or `timestamp` ID. An ID with a prefix needs no tag. */
  parseId(id: Id, tag?: IdTag): ParsedId {
    return this.#runtime.inspector.parse(id, tag);
  }

  /** The ID as the tag's generator would write it. Throws `INVALID_ID` if it has another shape. */
  normalizeId(id: Id, tag?: IdTag): string {
    return this.#runtime.inspector.normalize(id, tag);
  }

  /** The reverse of `parseId`. It reserves nothing, so the result may be an ID that is in use. */
  buildId(parts: IdInput, tag?: IdTag): string {
    return this.#runtime.inspector.build(parts, tag);
  }

  /** The lowest and the highest ID that can be made from `from` to `to`, both included. */
  idRange(from: Time, to: Time, tag?: IdTag): { min: string; max: string } {
    return this.#runtime.inspector.range(from, to, tag);
  }

  stats(): IdGenStats {
    return this.#runtime.monitor.stats();
  }

  /** Asks each host that is up to answer now. Never rejects. */
  health(): Promise<IdGenHealth> {
    return this.#runtime.health();
  }

  /** Tells the listener of each answered call to Redis or the ledger. Returns how to stop. */
  observe(listener: (call: StoreCall) => void): () => void {
    return this.#runtime.monitor.observe(listener);
  }
}
