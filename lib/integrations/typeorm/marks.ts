import type { EntityMetadata, InsertQueryBuilder, ObjectLiteral } from 'typeorm';
import { isEmptySlot, type Slot } from '../../entities/assign.js';
import { type GeneratedField, generatedFieldsOf, misuse } from '../../entities/generated-id.decorator.js';

export type Column = EntityMetadata['columns'][number];
export type Insert = InsertQueryBuilder<ObjectLiteral>;

/** A column whose property carries `@GeneratedId()`. */
export interface Mark {
  column: Column;
  field: GeneratedField;
}

/** One marked column of one row. The object is the row, or the object embedded in it. */
export interface Cell extends Slot, Mark {
  object: ObjectLiteral;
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

/** Those of an entity and of the subclasses that share its table. */
export function tableMarksOf(metadata: EntityMetadata): Mark[] {
  return [metadata, ...metadata.childEntityMetadatas].flatMap(marksOf);
}

export function cellsOf(metadata: EntityMetadata, row: ObjectLiteral): Cell[] {
  const cells: Cell[] = [];
  for (const { column, field } of marksOf(metadata.findInheritanceMetadata(row))) {
    let object: ObjectLiteral | undefined = row;
    for (const name of column.embeddedMetadata?.parentPropertyNames ?? []) object = object?.[name];
    if (object) cells.push({ object, field, column });
  }
  return cells;
}

export function emptyCellsOf(metadata: EntityMetadata, row: ObjectLiteral): Cell[] {
  return cellsOf(metadata, row).filter(isEmptySlot);
}
