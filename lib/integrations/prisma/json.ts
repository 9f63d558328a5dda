import type { IdService } from '../../entities/source.js';
import { type Data, objectsOf } from './creates.js';
import type { Mark, Marks } from './marks.js';
import { type Field, type Model, referenceOf, relatedModel, type Schema } from './schema.js';

/** `JSON.stringify` refuses a bigint. So rows get a hidden `toJSON`, which writes an ID as its tag's text. */
export class JsonRows {
  private readonly methods = new Map<Model, PropertyDescriptor>();

  constructor(
    private readonly schema: Schema,
    marks: Marks,
    ids: IdService,
  ) {
    const markAt = (model: Model, field: Field, seen: Field[] = []): Mark | undefined => {
      const own = marks.get(model)?.find(({ property }) => property === field.name);
      const target = seen.includes(field) ? undefined : referenceOf(schema, model, field);
      return own ?? (target && markAt(...target, [...seen, field]));
    };
    for (const model of schema.models.values()) {
      const bigints = [...model.fields.values()].filter(({ type }) => type === 'BigInt');
      const writers = bigints.map((field) => {
        const mark = markAt(model, field);
        const { prefix, encoding = 'decimal' } = mark ? ids.describe(mark.tag) : {};
        const isText = prefix || encoding !== 'decimal';
        return [
          field.name,
          (value: unknown) => (isText ? ids.encode(String(value), mark?.tag) : String(value)),
        ] as const;
      });
      function toJSON(this: Data): Data {
        const row = { ...this };
        for (const [name, write] of writers) {
          const value = row[name];
          if (typeof value === 'bigint') row[name] = write(value);
          else if (Array.isArray(value)) row[name] = value.map(write);
        }
        return row;
      }
      if (writers.length > 0) this.methods.set(model, { value: toJSON, configurable: true, writable: true });
    }
  }

  /** Gives it to each row of a result, related rows and aggregates included. */
  prepare(result: unknown, model: Model): void {
    const method = this.methods.get(model);
    for (const row of objectsOf(result)) {
      if (method) Object.defineProperty(row, 'toJSON', method);
      for (const name in row) {
        if (typeof row[name] !== 'object') continue;
        const related = ['_min', '_max', '_sum'].includes(name)
          ? model
          : relatedModel(this.schema, model, name);
        if (related) this.prepare(row[name], related);
      }
    }
  }
}
