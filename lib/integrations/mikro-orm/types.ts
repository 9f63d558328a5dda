import { BigIntType, Type } from '@mikro-orm/core';
import type { IdService } from '../../entities/source.js';
import { IdGenError } from '../../errors.js';
import type { Mark } from './marks.js';

/** A number or a UUID, as a column holds it. */
const STORED = /^(0|[1-9]\d*|[\da-f-]{36})$/;

/** Stores the number or the UUID of an ID, and shows the tag's text. */
export class TextType extends Type<unknown, unknown> {
  constructor(
    private readonly source: IdService,
    private readonly mark: Mark,
    private readonly sqlType: string,
  ) {
    super();
  }

  override convertToDatabaseValue(text: unknown): unknown {
    return text === null || text === undefined || text === ''
      ? text
      : this.source.decode(text as string, this.mark.tag);
  }

  override convertToJSValue(stored: unknown): unknown {
    if (stored === null || stored === undefined) return stored;
    return this.source.encode(String(exactly(stored, this.mark.label)), this.mark.tag);
  }

  override compareAsType(): string {
    return 'string';
  }

  override compareValues(a: unknown, b: unknown): boolean {
    return String(this.toStored(a)) === String(this.toStored(b));
  }

  /** For the few places where MikroORM gives either form. */
  toStored(value: unknown): unknown {
    return typeof value === 'string' && !STORED.test(value) ? this.convertToDatabaseValue(value) : value;
  }

  override getColumnType(): string {
    return this.sqlType;
  }
}

/** A `bigint` column that never gives a rounded ID. */
export class ExactType extends BigIntType<'string'> {
  constructor(private readonly mark: Mark) {
    super(mark.as as 'string');
  }

  override convertToJSValue(stored: string): string {
    const { label } = this.mark;
    return exactly(super.convertToJSValue(exactly(stored, label)), label) as string;
  }
}

export function exactly<T>(value: T, label: string): T {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw new IdGenError(
    'UNSAFE_NUMBER',
    `${label} was loaded as a JavaScript number, which rounds it. Type the field as a string, and have the ` +
      'driver give big integers exactly, or use a text column.',
    { field: label },
  );
}
