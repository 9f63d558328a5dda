import type { DataSource, EntityMetadata, ObjectLiteral, ValueTransformer } from 'typeorm';
import type { FieldRef } from '../../entities/fill.js';
import type { IdTag } from '../../options/tags.js';
import type { Builder, Column, Insert, Row } from './internals.js';
import { storedView, willStore } from './stored-view.js';
import { type GeneratedField, generatedFieldsOf, misuse } from '../../entities/generated-id.decorator.js';

/** A column whose property carries `@GeneratedId()`. */
export interface Mark {
  column: Column;
  field: GeneratedField;
}

/** A mark of one class. The subclasses that share a table each have their own. */
export interface ClassMark extends Mark {
  metadata: EntityMetadata;
}

/** One marked column of one row. The object is the entity, or the object embedded in it. */
export interface Cell extends FieldRef, ClassMark {
  object: ObjectLiteral;
  /** The row: the entity, or for an update, the entity with the stored values that it lacks. */
  entity: ObjectLiteral;
}

export interface Table {
  metadata: EntityMetadata;
  marks: ClassMark[];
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

export function marksOf(metadata: EntityMetadata & { [MARKS]?: ClassMark[] }): ClassMark[] {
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
    if (field.when && (!column.isNullable || !column.isUpdate || column.isPrimary || isMongo(metadata))) {
      throw misuse(field.label, 'with when, it needs a SQL column that is nullable and can be updated.');
    }
    return [{ metadata, column, field }];
  }));
}

function isMongo(metadata: EntityMetadata): boolean {
  return metadata.objectIdColumn !== undefined;
}

/** What leads from the entity to the embedded object that has the mark, such as `billing.`. */
export function pathOf({ column, field }: Mark): string {
  return column.propertyPath.slice(0, -field.property.length);
}

/** The marks of a statement's entity and of the subclasses that share its table, if there are any. */
export function tableOf({ expressionMap: { mainAlias } }: Builder): Table | undefined {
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

/** The marked columns of one row, added to `cells`. For an update, `whole` is the row that it will leave. */
export function cellsOf(
  table: EntityMetadata,
  entity: ObjectLiteral,
  cells: Cell[] = [],
  whole = entity,
): Cell[] {
  const metadata = table.findInheritanceMetadata(entity);
  for (const mark of marksOf(metadata)) {
    const { column, field } = mark;
    const object = ownerOf(column, entity);
    if (!object) continue;
    const cell: Cell = { object, field, column, entity: whole, metadata, isKey: column.isPrimary };
    if (field.readsObject) cell.row = storedView(metadata, whole, ownerOf(column, whole), pathOf(mark));
    if (field.when) cell.willStore = (name, ...rest) => willStore(metadata, pathOf(mark) + name, ...rest);
    cells.push(cell);
  }
  return cells;
}

function ownerOf({ embeddedMetadata }: Column, entity: ObjectLiteral): ObjectLiteral | undefined {
  let object: ObjectLiteral | undefined = entity;
  if (embeddedMetadata) for (const name of embeddedMetadata.parentPropertyNames) object = object?.[name];
  return object;
}

export function cellsIn(rows: Row[]): Cell[] {
  const cells: Cell[] = [];
  for (const [metadata, entity] of rows) cellsOf(metadata, entity, cells);
  return cells;
}
