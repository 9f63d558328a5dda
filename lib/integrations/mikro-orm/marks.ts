import { type EntityMetadata, type EntityProperty, type Platform, Utils, wrap } from '@mikro-orm/core';
import type { WillStore } from '../../entities/drafts.js';
import { type FieldRef, isBlank } from '../../entities/fill.js';
import { type GeneratedField, generatedFieldsOf, refusal } from '../../entities/generated-id.decorator.js';
import { isInTable, isRaw } from './internals.js';

type Properties = Partial<Record<string, EntityProperty>>;

/** A marked field with its column. */
export interface Mark extends GeneratedField {
  prop: EntityProperty;
}

export interface MarkRef extends FieldRef {
  field: Mark;
}

const marks = new WeakMap<EntityMetadata, Mark[]>();

/** The marked fields that MikroORM maps. Pivot tables have no class. */
export function marksOf(meta: EntityMetadata): Mark[] {
  const known = marks.get(meta);
  if (known) return known;
  const found = generatedFieldsOf(meta.prototype as object | undefined).flatMap((field) => {
    const prop = meta.properties[field.property];
    return prop ? [{ ...field, prop }] : [];
  });
  marks.set(meta, found);
  return found;
}

/** The empty fields of an entity or of plain data, a draft's too. `isConverted` data holds database values already. */
export function blankMarksOf(
  object: object,
  meta: EntityMetadata,
  platform: Platform,
  isConverted = false,
): MarkRef[] {
  return marksOf(meta)
    .filter((field) => isBlank({ object, field }))
    .map((field) => refOf(object, field, meta, { platform, isConverted }));
}

/** For an update, `whole` is the row that it will leave. */
export function refOf(
  object: object,
  field: Mark,
  meta: EntityMetadata,
  {
    platform,
    isConverted = false,
    whole = object,
  }: { platform: Platform; isConverted?: boolean; whole?: object },
): MarkRef {
  if (!field.readsObject) return { object, field, isKey: field.prop.primary };
  const row = asStored(whole, meta.properties, { field, platform, isConverted });
  return {
    object,
    field,
    row,
    willStore: willStore(meta),
    dayOf: (date) => refuseDateAsDay(field, row, meta, date),
  };
}

/** A column that is left out stores its default, or null. What SQL computes, and what is not loaded, is not known. */
function willStore({ properties }: EntityMetadata): WillStore {
  return (name, value, partly) => {
    const prop = properties[name];
    if (isRaw(value) || (Utils.isCollection(value) && !value.isInitialized(true))) return undefined;
    if (Utils.isEntity(value) && !wrap(value).isInitialized()) return partly(value as object);
    if (value !== undefined || !prop) return value;
    if (prop.default !== undefined) return isRaw(prop.default) ? undefined : prop.default;
    return prop.nullable && !prop.defaultRaw && !prop.generated && !prop.formula ? null : undefined;
  };
}

/** Which day a `date` column stores for a `Date` depends on the zones of the driver and of the database. */
function refuseDateAsDay(field: Mark, row: object, meta: EntityMetadata, date: Date | string): undefined {
  if (typeof date === 'string') return;
  const holders = meta.props.filter(({ name }) => Reflect.get(row, name) === date);
  if (holders.length === 0 || holders.some(({ columnTypes }) => columnTypes[0] !== 'date')) return;
  throw refusal(field, 'its date is a Date in a date column, whose day is not known. Give the day as text.');
}

/** The marked fields whose columns are in this entity's own table. */
export function marksInTable(meta: EntityMetadata): Mark[] {
  return marksOf(meta).filter(({ prop }) => isInTable(meta, prop));
}

export function toDatabase({ customType }: EntityProperty, value: unknown, platform: Platform): unknown {
  return customType ? customType.convertToDatabaseValue(value, platform) : value;
}

/** The object as it will be loaded again: a custom type may store something other than it was given. */
function asStored(
  object: object,
  properties: Properties,
  context: { field: Mark; platform: Platform; isConverted: boolean },
): object {
  const { field, platform, isConverted } = context;
  const get = (_: object, key: string | symbol, view: object): unknown => {
    const prop = typeof key === 'string' ? properties[key] : undefined;
    // A getter that `when` calls must see the defaults too.
    const value: unknown = Reflect.get(object, key, field.when && !prop ? view : object);
    if (!prop || value === undefined || value === null || isRaw(value)) return value;
    if (prop.embeddedProps) {
      const partOf = (part: object): object => asStored(part, prop.embeddedProps, context);
      return Array.isArray(value) ? value.map(partOf) : partOf(value);
    }
    if (!prop.customType || prop.kind !== 'scalar') return value;
    if (prop.hasConvertToDatabaseValueSQL) {
      throw refusal(field, `it is numbered by ${prop.name}, whose type leaves the stored value to SQL.`);
    }
    return prop.customType.convertToJSValue(
      isConverted ? value : toDatabase(prop, value, platform),
      platform,
    );
  };
  return new Proxy(Object.create(Object.getPrototypeOf(object) as object | null) as object, { get });
}

/** The scalar properties whose values the columns of a property hold: itself, or the keys that it refers to. */
export function keysBehind(prop: EntityProperty): EntityProperty[] {
  if (prop.kind === 'scalar') return [prop];
  const target: EntityMetadata | undefined = prop.targetMeta;
  return target && prop.kind !== 'embedded' ? target.getPrimaryProps().flatMap(keysBehind) : [];
}
