// Finds the empty marked fields in a document, or in the plain data that stands for one.
import { types } from 'node:util';
import { Document, type Schema } from 'mongoose';
import { emptyFieldsOf, type FieldRef, needsId } from '../../entities/fill.js';
import {
  type GeneratedField,
  generatedFieldsOf,
  markedPrototypes,
  misuse,
  refusal,
} from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { join, Shape } from './shape.js';

const SCHEMA_TYPES = { string: 'String', bigint: 'BigInt', number: 'Number' };

const NO_GETTERS = { getters: false };

export interface Found extends FieldRef {
  shape: Shape;
}

/** The schemas that classes were given with. A smaller one, such as an embedded summary, is not theirs. */
export const schemasByPrototype = new WeakMap<object, Schema>();

export class Marks {
  /** The gapless tags of the shapes that have been checked. */
  private readonly gapless = new Set<GeneratedField['tag']>();
  private readonly unnamed = new WeakMap<Shape, readonly GeneratedField[]>();

  constructor(readonly source: IdService) {}

  /** In the order of the document, parents first. */
  emptyIn(value: unknown, shape: Shape | undefined, found: Found[] = [], skipsWhen = false): Found[] {
    if (!shape || typeof value !== 'object' || value === null) return found;
    if (Array.isArray(value)) {
      for (const element of value) this.emptyIn(element, shape, found);
    } else if (shape.isMap) {
      this.emptyIn(types.isMap(value) ? [...value.values()] : Object.values(value), shape.at(['']), found);
    } else if (!shape.inner || Object.values(value).some((part) => part !== undefined)) {
      // The test is needed because a document shows a nested object even where it will store none.
      const variant = shape.variantFor(value);
      this.addEmpty(value, variant, found, skipsWhen);
      for (const [key, child] of variant.children) this.emptyIn(Reflect.get(value, key), child, found);
    }
    return found;
  }

  /** Whether the field is numbered in a transaction, as the write is sent. Gapless ones and those with `when` are. */
  readonly isLate = ({ field }: FieldRef): boolean => field.when !== undefined || this.gapless.has(field.tag);

  lateIn(document: unknown, root: Shape): Found[] {
    return this.emptyIn(document, root).filter(this.isLate);
  }

  /** Refuses a mark that the schema cannot keep. */
  check(shape: Shape): void {
    for (const { property, label, as, tag, when } of shape.fields) {
      const found = shape.typeOf(property)?.instance;
      if (found !== SCHEMA_TYPES[as]) {
        const state = found ? `stores it as ${found}` : 'has no such path';
        throw misuse(label, `the schema ${state}. Declare it with @Prop({ type: ${SCHEMA_TYPES[as]} }).`);
      }
      const { gapless, caseSensitive } = this.source.describe(tag);
      if (gapless) this.gapless.add(tag);
      if (gapless && property === '_id')
        throw misuse(
          label,
          'a gapless number is drawn after Mongoose needs the _id. Give it a field of its own.',
        );
      if (when && (property === '_id' || (shape.base ?? shape).name))
        throw misuse(label, 'with when, it must be a field of the top document, and not its _id.');
      // It is drawn after validation.
      if (gapless || when) shape.typeOf(property)?.required(false);
      if (caseSensitive && as === 'string' && (shape.schema.get('collation')?.strength ?? 3) < 3) {
        throw misuse(
          label,
          "its IDs differ by case, which the schema's collation ignores. Use the encoding 'base32'.",
        );
      }
    }
  }

  private addEmpty(object: object, shape: Shape, found: Found[], skipsWhen: boolean): void {
    let unnamed = this.unnamed.get(shape);
    if (!unnamed) {
      this.check(shape);
      this.unnamed.set(shape, (unnamed = unnamedFieldsOf(shape)));
    }
    const lost = unnamed.length > 0 && emptyFieldsOf(object, unnamed)[0];
    if (lost) {
      const entry = `'${shape.name}': ${lost.field.label.replace(/\..*/, '')}`;
      throw refusal(lost.field, `name its class, as in withGeneratedIds(schema, Class, ids, { ${entry} }).`);
    }
    for (const field of shape.fields) {
      if (field.when && skipsWhen) continue;
      const ref = refOf(object, field, shape);
      if (needsId(ref)) found.push(ref);
    }
  }
}

/** For an update, `whole` is the document that it will leave. */
export function refOf(object: object, field: GeneratedField, shape: Shape, whole = object): Found {
  if (!field.when) return { object, field, shape, row: field.readsObject ? asStored(object, shape) : object };
  // The driver's data is plain, and `when` may call the getters and methods of the class.
  const [values, prototype = {}, { keys }] = [asStored(whole, shape), shape.prototypes.at(-1), shape];
  const row = new Proxy(Object.create(prototype) as object, {
    get: (_, key, view): unknown =>
      key in prototype && !keys.includes(String(key))
        ? Reflect.get(prototype, key, view)
        : Reflect.get(values, key),
  });
  return {
    object,
    field,
    shape,
    row,
    willStore: (name, value) => value ?? (keys.includes(name) ? null : value),
  };
}

/** A document's nested object is a `Document` too, but its `get` takes the whole path. */
export function valueOf({ object, field, shape }: Found): unknown {
  return object instanceof Document
    ? object.get(join(shape.inner, field.property), null, NO_GETTERS)
    : Reflect.get(object, field.property);
}

/** A document without its getters, which may show something other than what is stored. */
function asStored(object: object, { inner }: Shape): object {
  if (!(object instanceof Document)) return object;
  return new Proxy(object, {
    get: (document, key): unknown =>
      typeof key === 'string' && ['real', 'nested'].includes(document.schema.pathType(join(inner, key)))
        ? document.get(join(inner, key), null, NO_GETTERS)
        : Reflect.get(document, key),
  });
}

/**
 * A schema does not know the class that it was made from. So where a marked class declares every field of a
 * subdocument or a discriminator, it was probably forgotten. That is enough to refuse a write, but not to fill it.
 */
function unnamedFieldsOf(shape: Shape): GeneratedField[] {
  if (!shape.name || shape.fields.length > (shape.base?.fields.length ?? 0)) return [];
  const inherited = shape.base?.keys ?? [];
  const keys = declaredKeysOf(shape).filter((key) => !inherited.includes(key));
  const has = (key: string): boolean => keys.includes(key) || inherited.includes(key);
  return [...markedPrototypes].flatMap((prototype) => {
    const fields = generatedFieldsOf(prototype);
    const given = schemasByPrototype.get(prototype);
    const fits =
      keys.every((key) => Reflect.hasMetadata('design:type', prototype, key)) &&
      fields.every(({ property }) => has(property)) &&
      (!given || declaredKeysOf(new Shape(given)).every(has));
    return fits ? fields.filter(({ property }) => keys.includes(property)) : [];
  });
}

/** Without those that Mongoose adds, such as timestamps. */
function declaredKeysOf({ keys, inner, schema }: Shape): string[] {
  return inner ? keys : keys.filter((key) => key in (schema.obj ?? {}));
}
