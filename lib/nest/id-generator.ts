import type { Id, IdType } from '../id/run.js';
import type {
  AuditOptions,
  RaiseOptions,
  CounterOptions,
  CountersOptions,
  NextManyOptions,
  NextOptions,
} from '../options/call.js';
import type { TagDescription } from '../core/id-gen.js';
import type { ParsedSerial } from '../generators/format.js';
import type { AuditReport, Numbers, CountersPage, RaiseResult } from '../generators/controls.js';
import type { IdInput, ParsedId, Time } from '../core/inspector.js';
import type { IdGenService } from './id-gen.service.js';
import type { AnyTag, IdTag, TaggedId } from '../options/tags.js';

/** `IdGenService`, for one tag. */
export class IdGenerator<Tag extends IdTag = AnyTag> {
  constructor(
    private readonly ids: IdGenService,
    readonly tag: IdTag,
  ) {}

  next(options?: NextOptions): Promise<TaggedId<Tag>> {
    return this.ids.next(this.tag as Tag, options);
  }

  nextBigInt(options?: NextOptions): Promise<bigint> {
    return this.ids.nextBigInt(this.tag, options);
  }

  nextNumber(options?: NextOptions): Promise<number> {
    return this.ids.nextNumber(this.tag, options);
  }

  nextMany<As extends IdType = 'string'>(
    count: number,
    options?: NextManyOptions<As>,
  ): Promise<{ string: TaggedId<Tag>; bigint: bigint; number: number }[As][]> {
    return this.ids.nextMany(this.tag as Tag, count, options);
  }

  nextSync(options?: NextOptions): TaggedId<Tag> {
    return this.ids.nextSync(this.tag as Tag, options);
  }

  getId(options?: NextOptions): Promise<TaggedId<Tag>> {
    return this.ids.getId(this.tag as Tag, options);
  }

  peek(options?: CounterOptions): Promise<string> {
    return this.ids.peek(this.tag, options);
  }

  raise(used: Id, options?: RaiseOptions): Promise<RaiseResult> {
    return this.ids.raise(this.tag, used, options);
  }

  counters(options?: CountersOptions): Promise<CountersPage> {
    return this.ids.counters(this.tag, options);
  }

  audit(numbers: Numbers, options?: AuditOptions): Promise<AuditReport> {
    return this.ids.audit(this.tag, numbers, options);
  }

  forget(options: Required<Pick<NextOptions, 'scope'>>): Promise<void> {
    return this.ids.forget(this.tag, options);
  }

  parseSerial(text: string, options?: Pick<NextOptions, 'series'>): ParsedSerial {
    return this.ids.parseSerial(text, this.tag, options);
  }

  describe(): TagDescription {
    return this.ids.describe(this.tag);
  }

  normalizeId(id: Id): TaggedId<Tag> {
    return this.ids.normalizeId(id, this.tag as Tag);
  }

  buildId(parts: IdInput): string {
    return this.ids.buildId(parts, this.tag);
  }

  parseId(id: Id): ParsedId {
    return this.ids.parseId(id, this.tag);
  }

  encode(stored: Id): TaggedId<Tag> {
    return this.ids.encode(stored, this.tag as Tag);
  }

  decode(text: string): string {
    return this.ids.decode(text, this.tag);
  }

  idRange(from: Time, to: Time): { min: string; max: string } {
    return this.ids.idRange(from, to, this.tag);
  }
}
