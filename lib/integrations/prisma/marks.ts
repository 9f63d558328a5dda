import { checkCollation, needsCase, showsText } from '../../entities/columns.js';
import {
  type GeneratedField,
  generatedField,
  type GeneratedIdOptions,
  misuse,
} from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { IdGenError, quote } from '../../errors.js';
import type { IdTag } from '../../options/tags.js';
import type { Field, Model, Schema } from './internals.js';

export interface FieldOptions extends GeneratedIdOptions {
  tag?: IdTag;
  /** `false` for a field that only holds IDs of the tag, as one of a view does. */
  fill?: boolean;
}

/** For each model, the tag of its key, or the tag and options of each generated field. */
export type GeneratedModels = Readonly<
  Record<string, IdTag | Readonly<Record<string, IdTag | FieldOptions>>>
>;

export interface Mark extends GeneratedField {
  column: string;
  fill: boolean;
  isKey: boolean;
  gapless: boolean;
  /** Whether its column holds text in which case matters. */
  needsCase: boolean;
}

export type Marks = ReadonlyMap<Model, readonly Mark[]>;

const TYPES: Partial<Record<string, { type: unknown; as: string; sqlType: string }>> = {
  BigInt: { type: BigInt, as: 'bigint', sqlType: 'bigint' },
  Int: { type: Number, as: 'number', sqlType: 'integer' },
  String: { type: String, as: 'string', sqlType: 'text' },
};

export function marksOf(schema: Schema, ids: IdService, models: GeneratedModels): Marks {
  const entries = Object.entries(models).map(([name, given]): [Model, Mark[]] => {
    // The client spells `Order` as `order`.
    const model = schema.models.get(name) ?? schema.models.get(name.charAt(0).toUpperCase() + name.slice(1));
    if (!model) throw mistake(`the schema has no model ${quote(name)}.`);
    if (!given) throw mistake(`${model.name} needs a tag, not ${quote(given)}.`);
    const fields = typeof given === 'object' ? given : { [keyOf(model)]: given };
    return [
      model,
      Object.entries(fields).map(([property, mark]) => {
        const field = model.fields.get(property);
        if (!field) throw mistake(`${model.name} has no field ${quote(property)}.`);
        return markOf(ids, schema, model, field, typeof mark === 'object' ? mark : { tag: mark });
      }),
    ];
  });
  const marks = new Map(entries);
  if (marks.size < entries.length) throw mistake('a model is named twice.');
  return marks;
}

function keyOf({ name, fields }: Model): string {
  const key = [...fields.values()].find(isKey);
  if (!key) throw mistake(`${name} has no @id field. Name the field: { ${name}: { field: 'tag' } }.`);
  return key.name;
}

export function isKey({ attributes }: Field): boolean {
  return /@id\b/.test(attributes);
}

function markOf(
  ids: IdService,
  { provider }: Schema,
  model: Model,
  field: Field,
  { tag, fill = true, ...options }: FieldOptions,
): Mark {
  const label = `${model.name}.${field.name}`;
  const kind = TYPES[field.type];
  if (!kind) throw misuse(label, `its type is ${field.type}. Use BigInt, String or Int.`);
  const generated = generatedField({ label, property: field.name, type: kind.type }, tag, options);
  if (typeof fill !== 'boolean') throw misuse(label, `fill is ${quote(fill)}. Give true or false.`);
  if (generated.as !== kind.as)
    throw misuse(label, `a ${field.type} field holds a ${kind.as}. Leave "as" out.`);
  if (fill && /autoincrement\(/.test(field.attributes)) {
    throw misuse(
      label,
      'the database would number the rows of raw SQL. Declare it with @default(dbgenerated()).',
    );
  }
  if (generated.when && (field.whenLeftOut !== null || ![...model.fields.values()].some(isKey)))
    throw misuse(
      label,
      'with when, it must be optional and have no default, and its model needs an @id field.',
    );
  if (generated.when && provider === 'sqlserver') throw misuse(label, 'when does not work on SQL Server.');

  const facts = ids.describe(tag);
  const sqlType =
    /@db\.(uuid|uniqueidentifier|citext)\b/i.exec(field.attributes)?.[1]?.toLowerCase() ?? kind.sqlType;
  if (
    showsText({ ...generated, as: 'string' }, facts, sqlType) &&
    (!options.as || generated.as !== 'bigint')
  ) {
    const way =
      field.type === 'BigInt'
        ? ` Or give { tag, as: 'bigint' }: rows then hold the number, and show the text in JSON.`
        : '';
    throw misuse(
      label,
      `Prisma cannot show the tag's text for a ${sqlType} column. Use a text column.${way}`,
    );
  }
  const mark = {
    ...generated,
    column: field.column,
    fill,
    isKey: isKey(field),
    gapless: fill && facts.gapless,
    needsCase: needsCase(generated, facts, sqlType),
  };
  if (mark.needsCase) checkCollation(mark, sqlType);
  return mark;
}

function mistake(reason: string): IdGenError {
  return new IdGenError('INVALID_OPTIONS', `generatedIds(ids, models): ${reason}`);
}
