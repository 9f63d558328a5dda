import 'reflect-metadata';
import { IdGenError, quote } from '../errors.js';
import type { IdType } from '../id/run.js';
import type { SeriesOptions } from '../options/call.js';
import type { IdTag } from '../options/tags.js';

const FIELDS = Symbol.for('nestjs-idgen:generated-fields');
const ID_TYPES: readonly IdType[] = ['string', 'bigint', 'number'];
/** The call options that a field reads from its object. */
export const READERS = ['scope', 'partition', 'date', 'timeZone', 'values', 'series'] as const;
const OPTIONS: readonly string[] = ['as', 'when', ...READERS];

/** The prototype of each class that has a mark of its own. */
export const markedPrototypes = new Set<object>();

// The default lets `(order) => order.tenant` compile: a decorator factory cannot infer its class.
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export interface GeneratedIdOptions<Entity = any> {
  /** What the field holds. Read from its declared type when left out; a union type needs it. */
  as?: IdType;
  /** The tenant or branch to count in, for `counter` and `serial` tags. */
  scope?: (entity: Entity) => string | number | bigint | { toHexString(): string };
  /** The partition itself, below 2^partitionBits: `(order) => order.userId % 16n`. */
  partition?: (entity: Entity) => string | number | bigint;
  /** The document's date, for a `serial` tag. It is numbered in that date's period. */
  date?: (entity: Entity) => Date | string;
  /** The time zone of a `serial` tag's date. */
  timeZone?: (entity: Entity) => string;
  /** The named values that a `serial` tag's pattern shows. */
  values?: (entity: Entity) => Readonly<Record<string, string | number | bigint>>;
  /** The scope's own settings for a `serial` tag, or `null` for those of the tag. */
  series?: (entity: Entity) => SeriesOptions | null;
  /** Whether the row is final. Until then it is a draft, and the field stays empty. Once set, it never changes. */
  when?: (entity: Entity) => boolean;
}

export interface GeneratedField extends GeneratedIdOptions<object> {
  /** `Class.property`, for messages. */
  label: string;
  property: string;
  tag: IdTag | undefined;
  as: IdType;
  /** Whether it has a `scope` or another function of the object. */
  readsObject: boolean;
}

/** Marks a field that `IdGenService.assign` and the ORM integrations fill with an ID when it is empty. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export function GeneratedId<Entity = any>(
  tag?: IdTag,
  options: GeneratedIdOptions<Entity> = {},
): PropertyDecorator {
  return (prototype, property) => {
    const label = `${prototype.constructor.name}.${String(property)}`;
    if (typeof prototype === 'function' || typeof property !== 'string') {
      throw misuse(label, 'it marks instance fields with a plain name only.');
    }
    const type: unknown = Reflect.getOwnMetadata('design:type', prototype, property);
    const field = generatedField({ label, property, type }, tag, options);
    markedPrototypes.add(prototype);
    const others = generatedFieldsOf(prototype).filter((other) => other.property !== property);
    // A hidden property is inherited like metadata, and is much quicker to read.
    Object.defineProperty(prototype, FIELDS, { value: [...others, field], configurable: true });
  };
}

/** A checked mark, for a property whose declared type is the constructor `type`. */
export function generatedField(
  { label, property, type }: { label: string; property: string; type: unknown },
  tag: IdTag | undefined,
  options: GeneratedIdOptions,
): GeneratedField {
  checkArguments(label, tag, options);
  const as = options.as ?? declaredType(label, type);
  const readsObject = options.when !== undefined || READERS.some((name) => options[name] !== undefined);
  return { ...options, label, property, tag, as, readsObject };
}

/** The marked fields of the class with this prototype, inherited ones included. */
export function generatedFieldsOf(prototype: object | null | undefined): readonly GeneratedField[] {
  return (prototype as { [FIELDS]?: GeneratedField[] } | null | undefined)?.[FIELDS] ?? [];
}

function checkArguments(label: string, tag: unknown, options: GeneratedIdOptions): void {
  if (tag !== undefined && typeof tag !== 'string') {
    throw misuse(
      label,
      `the tag is ${quote(tag)}. Write @GeneratedId(tag, options); the tag may be undefined.`,
    );
  }
  if (typeof options !== 'object' || options === null) {
    throw misuse(label, `the options are ${quote(options)}. Give an object, such as { as: 'bigint' }.`);
  }
  for (const [name, value] of Object.entries(options)) {
    if (!OPTIONS.includes(name)) {
      throw misuse(label, `${quote(name)} is not an option. The options are ${OPTIONS.join(', ')}.`);
    }
    if (value === undefined) continue;
    if (name === 'as' && !ID_TYPES.some((type) => type === value)) {
      throw misuse(label, `as is ${quote(value)}. Use 'string', 'bigint' or 'number'.`);
    }
    if (name !== 'as' && typeof value !== 'function') {
      throw misuse(label, `${name} is ${quote(value)}. Give a function that reads it from the entity.`);
    }
  }
}

function declaredType(label: string, type: unknown): IdType {
  // Plain JavaScript and esbuild record no types at all.
  if (type === String || type === undefined) return 'string';
  if (type === BigInt) return 'bigint';
  if (type === Number) return 'number';
  // `bigint | null` and `string | null` are both recorded as Object, so a guess could be wrong.
  throw misuse(
    label,
    "its type is not plainly string, bigint or number. For a union or an alias, name it: { as: 'string' }.",
  );
}

export function misuse(field: string, reason: string): IdGenError {
  return new IdGenError('INVALID_OPTIONS', `@GeneratedId() on ${field}: ${reason}`, { field });
}

export function refusal({ label }: GeneratedField, reason: string): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', `Cannot fill ${label}: ${reason}`, { field: label });
}
