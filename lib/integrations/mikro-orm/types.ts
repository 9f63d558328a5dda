import { BigIntType, type EntityProperty, type Platform, Type, type TransformContext } from '@mikro-orm/core';
import { checkColumnTag, exact, isStoredForm, isTextOf, notConnected } from '../../entities/columns.js';
import type { IdService } from '../../entities/source.js';
import type { IdTag } from '../../options/tags.js';
import type { Mark } from './marks.js';

/**
 * The type of a column that holds a tag's IDs, and is neither marked nor a relation: a virtual entity's column, or an
 * ID that names a row elsewhere. It stores the number or the UUID, and shows the tag's text.
 */
export class IdColumnType extends Type<string, string> {
  constructor(
    readonly tag: IdTag,
    readonly stored: 'bigint' | 'uuid' = 'bigint',
  ) {
    super();
    checkColumnTag('IdColumnType', tag);
  }

  // `fillGeneratedIds` puts a type that has the service in this one's place.
  override convertToDatabaseValue(): never {
    return notConnected('IdColumnType', this.tag);
  }

  override convertToJSValue(): never {
    return notConnected('IdColumnType', this.tag);
  }

  override compareAsType(): string {
    return 'string';
  }

  override getColumnType(prop: EntityProperty, platform: Platform): string {
    return this.stored === 'uuid'
      ? platform.getUuidTypeDeclarationSQL(prop)
      : platform.getBigIntTypeDeclarationSQL({});
  }
}

/** Stores the number or the UUID of an ID, and shows the tag's text. */
export class TextType extends Type<unknown, unknown> {
  private readonly holdsUuid: boolean;

  constructor(
    private readonly source: IdService,
    readonly mark: Mark,
    private readonly sqlType: string,
  ) {
    super();
    this.holdsUuid = source.describe(mark.tag).stored === 'uuid';
  }

  /**
   * MikroORM converts some values twice, but a bare number from a request must find no row. So in a condition the
   * number is given as a bigint, which no request holds, and a bigint is taken as it is.
   */
  override convertToDatabaseValue(text: unknown, _?: Platform, context?: TransformContext): unknown {
    if (text === null || text === undefined || text === '' || typeof text === 'bigint') return text;
    const mayBeStored = context?.mode === 'hydration' || (context?.fromQuery && this.holdsUuid);
    if (mayBeStored && this.isStored(text)) return String(text);
    const stored = this.source.decode(text as string, this.mark.tag);
    return context?.fromQuery && !this.holdsUuid ? BigInt(stored) : stored;
  }

  /** MikroORM 7 reads the values of a cursor so. They are text already. */
  fromJSON(text: unknown): unknown {
    return text;
  }

  override convertToJSValue(stored: unknown): unknown {
    if (stored === null || stored === undefined) return stored;
    return this.source.encode(String(exact(this.mark.label, stored)), this.mark.tag);
  }

  override compareAsType(): string {
    return 'string';
  }

  override compareValues(a: unknown, b: unknown): boolean {
    return String(this.toStored(a)) === String(this.toStored(b));
  }

  /** For the few places where MikroORM gives either form. */
  toStored(value: unknown, fromQuery = false): unknown {
    return this.isStored(value) ? value : this.convertToDatabaseValue(value, undefined, { fromQuery });
  }

  isText(value: unknown): boolean {
    return isTextOf(this.source, this.mark, value);
  }

  private isStored(value: unknown): boolean {
    return typeof value !== 'string' || isStoredForm(this.source, this.mark, value);
  }

  override getColumnType(): string {
    return this.sqlType;
  }
}

/** For conditions on a relation with a composite key. MikroORM may give a part alone, and does not say which it is. */
export class CompositeType extends Type<unknown, unknown> {
  constructor(private readonly parts: TextType[]) {
    super();
  }

  override convertToDatabaseValue(value: unknown): unknown {
    if (Array.isArray(value)) return value.map((part) => this.convertToDatabaseValue(part));
    return this.parts.find((part) => part.isText(value))?.toStored(value, true) ?? value;
  }
}

/** For conditions on a many-to-many relation. MikroORM 6 passes the keys of its owners through this type too. */
export class PivotType extends Type<unknown, unknown> {
  constructor(private readonly target: TextType) {
    super();
  }

  override convertToDatabaseValue(value: unknown, platform: Platform, context?: TransformContext): unknown {
    return context?.fromQuery ? this.target.convertToDatabaseValue(value, platform, context) : value;
  }
}

/** A `bigint` column that never gives a rounded ID. */
export class ExactType extends BigIntType<'string'> {
  constructor(private readonly mark: Mark) {
    super(mark.as as 'string');
  }

  override convertToJSValue(stored: string): string {
    const { label } = this.mark;
    return exact(label, super.convertToJSValue(exact(label, stored))) as string;
  }
}
