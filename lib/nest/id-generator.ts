import type { Id, IdType } from '../id/run.js';
import type { IdOf, NextManyOptions, NextOptions } from '../options/call.js';
import type { ParsedId, Time } from '../core/inspector.js';
import type { IdGenService } from './id-gen.service.js';
import type { IdTag } from '../options/tags.js';

/** `IdGenService`, for one tag. */
export class IdGenerator {
  constructor(
    private readonly ids: IdGenService,
    readonly tag: IdTag,
  ) {}

  next(options?: NextOptions): Promise<string> {
    return this.ids.next(this.tag, options);
  }

  nextBigInt(options?: NextOptions): Promise<bigint> {
    return this.ids.nextBigInt(this.tag, options);
  }

  nextNumber(options?: NextOptions): Promise<number> {
    return this.ids.nextNumber(this.tag, options);
  }

  nextMany<As extends IdType = 'string'>(count: number, options?: NextManyOptions<As>): Promise<IdOf<As>[]> {
    return this.ids.nextMany(this.tag, count, options);
  }

  nextSync(options?: NextOptions): string {
    return this.ids.nextSync(this.tag, options);
  }

  parseId(id: Id): ParsedId {
    return this.ids.parseId(id, this.tag);
  }

  encode(stored: Id): string {
    return this.ids.encode(stored, this.tag);
  }

  decode(text: string): string {
    return this.ids.decode(text, this.tag);
  }

  idRange(from: Time, to: Time): { min: string; max: string } {
    return this.ids.idRange(from, to, this.tag);
  }
}
