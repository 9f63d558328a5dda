import type { DataSource, EntityMetadata, ObjectLiteral, ValueTransformer } from 'typeorm';
import type { FieldRef } from '../../entities/fill.js';
import type { IdTag } from '../../options/tags.js';
import type { Column, Insert, Row } from './internals.js';
import { type GeneratedField, generatedFieldsOf, misuse } from '../../entities/generated-id.decorator.js';

/** A column whose property carries `@GeneratedId()`. */
export interface Mark {
  column: Column;
  field: GeneratedField;
}

/** One marked column of one row. The object is the entity, or the object embedded in it. */
export interface Cell extends FieldRef, Mark {
  object: ObjectLiteral;
  entity: ObjectLiteral;
  metadata: EntityMetadata;
}

export interface Table {
  metadata: EntityMetadata;
  marks: Mark[];
}

/** What `idTransformer` gives. Each DataSource puts an `IdColumn` in its place. */
export interface Declaration extends ValueTransformer {
  idTag: IdTag;
}

export function declarationOf({ transformer }: Column): Declaration | undefined {
  return [transformer].flat().find((each): each is Declaration => each !== undefined && 'idTag' in each);
}

export function hasIdColumns({ entityMetadatas }: DataSource): boolean {
  return entityMetadatas.some(
    (metadata) => marksOf(metadata).length > 0 || metadata.columns.some(declarationOf),
  );
}

const MARKS = Symbol.for('nestjs-idgen:marks');

export function marksOf(metadata: EntityMetadata & { [MARKS]?: Mark[] }): Mark[] {
  return (metadata[MARKS] ??= metadata.columns.flatMap((column) => {
    const owner = column.embeddedMetadata?.type ?? metadata.target;
    const fields = typeof owner === 'function' ? generatedFieldsOf(owner.prototype as object) : [];
    const field = fields.find(({ property }) => property === column.propertyName);
    if (!field) return [];
    if (column.isGenerated || !column.isInsert) {
      throw misuse(
        field.label,
        'TypeORM generates this column or leaves it out of inserts. Use a plain @PrimaryColumn() or @Column().',
      );
    }
    // It passes the keys of such an entity to JSON.stringify whenever it loads the IDs of a relation.
    if (field.as === 'bigint' && column.isPrimary && metadata.relations.length > 0) {
      throw misuse(
        field.label,
        'TypeORM fails on a bigint key in an entity with relations. Type it as a string.',
      );
    }
    return [{ column, field }];
  }));
}

/** The marks of an insert's entity and of the subclasses that share its table, if there are any. */
export function tableOf({ expressionMap: { mainAlias } }: Insert): Table | undefined {
  if (!mainAlias?.hasMetadata) return undefined;
  const { metadata } = mainAlias;
  const children = metadata.childEntityMetadatas;
  const marks = children.length > 0 ? [metadata, ...children].flatMap(marksOf) : marksOf(metadata);
  return marks.length > 0 ? { metadata, marks } : undefined;
}

export function isMySql({ options }: DataSource): boolean {
  return /mysql|mariadb/.test(options.type);
}

export function rowsOf({ expressionMap: { valuesSet } }: Insert): ObjectLiteral[] {
  if (Array.isArray(valuesSet)) return valuesSet;
  return valuesSet ? [valuesSet] : [];
}

/** The marked columns of one row, added to `cells`. */
export function cellsOf(table: EntityMetadata, entity: ObjectLiteral, cells: Cell[] = []): Cell[] {
  const metadata = table.findInheritanceMetadata(entity);
  for (const { column, field } of marksOf(metadata)) {
    let object: ObjectLiteral | undefined = entity;
    if (column.embeddedMetadata)
      for (const name of column.embeddedMetadata.parentPropertyNames) object = object?.[name];
    if (object) cells.push({ object, field, column, entity, metadata, isKey: column.isPrimary });
  }
  return cells;
}

export function cellsIn(rows: Row[]): Cell[] {
  const cells: Cell[] = [];
  for (const [metadata, entity] of rows) cellsOf(metadata, entity, cells);
  return cells;
}
