import type { Schema, SchemaType } from 'mongoose';
import type { EntityClass } from '../../entities/assign.js';
import { type GeneratedField, generatedFieldsOf } from '../../entities/generated-id.decorator.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { discriminatorOf, schemaOf } from './internals.js';

/** The classes of subdocuments by their paths, and of discriminators by their names. */
export type NestedClasses = Readonly<Record<string, EntityClass>>;

type Classes = [own: EntityClass, nested: NestedClasses];

/** A static is carried into the copies of a schema, and into its discriminators. */
const CLASSES = 'generatedIdClasses';

export function setClasses(schema: Schema, ...classes: Classes): void {
  schema.static(CLASSES, () => classes);
}

interface Position {
  /** What `NestedClasses` calls it. Empty at the top. */
  name?: string;
  /** The path of a nested object or a map, which has no schema of its own. */
  inner?: string;
  /** What a discriminator extends. */
  base?: Shape;
}

/** A document, subdocument, nested object or map: its part of the schema, and the classes that describe it. */
export class Shape {
  readonly name: string;
  readonly inner: string;
  readonly base: Shape | undefined;
  readonly isMap: boolean;
  readonly prototypes: readonly object[];
  readonly fields: readonly GeneratedField[];
  private readonly nested: NestedClasses;
  private readonly variantsBySchema = new Map<Schema, Shape>();
  private knownChildren?: Map<string, Shape>;

  constructor(
    readonly schema: Schema,
    { name = '', inner = '', base }: Position = {},
    prototypes: readonly object[] = [],
    nested: NestedClasses = {},
  ) {
    const classes = inner ? undefined : (schema.statics[CLASSES] as (() => Classes) | undefined)?.();
    [this.name, this.inner, this.base] = [name, inner, base];
    this.isMap = schema.paths[inner]?.instance === 'Map';
    this.prototypes = [...prototypes, ...prototypesOf([classes?.[0]])];
    this.nested = { ...classes?.[1], ...nested };
    const fields = this.isMap ? [] : this.prototypes.flatMap(generatedFieldsOf);
    this.fields = [...new Map(fields.map((field) => [field.property, field])).values()];
  }

  /** The names of its fields. A map has the one name `$*`. */
  get keys(): string[] {
    const prefix = this.inner && `${this.inner}.`;
    const paths = Object.keys(this.schema.paths).filter((path) => path.startsWith(prefix));
    return [...new Set(paths.map((path) => path.slice(prefix.length).replace(/\..*/, '')))];
  }

  /** The fields that hold objects. An array stands for its elements. */
  get children(): ReadonlyMap<string, Shape> {
    this.knownChildren ??= new Map(
      this.keys.flatMap((key) => {
        const child = this.childAt(key);
        return child ? [[key, child] as const] : [];
      }),
    );
    return this.knownChildren;
  }

  /** Its discriminators, which may be added at any time. */
  get variants(): Shape[] {
    const schemas = (!this.inner && this.schema.discriminators) || {};
    return Object.entries(schemas).map(([name, schema]) => {
      const prototypes = [...this.prototypes, ...prototypesOf([this.nested[name]])];
      const create = (): Shape => new Shape(schema, { name, base: this }, prototypes, this.nested);
      return getOrAdd(this.variantsBySchema, schema, create);
    });
  }

  variantFor(object: object): Shape {
    if (!this.schema.discriminators) return this;
    const isOf = ({ schema }: Shape): boolean => {
      const { key, value } = discriminatorOf(schema) ?? { key: '' };
      return String(Reflect.get(object, key)) === String(value);
    };
    return this.variants.find(isOf) ?? this;
  }

  /** The shape that a key of an update names, such as `lines.$.taxes`. */
  at([key, ...rest]: readonly string[]): Shape | undefined {
    if (key === undefined) return this;
    if (this.isMap) return this.children.get('$*')?.at(rest);
    if (isPosition(key)) return this.at(rest);
    return [this, ...this.variants]
      .find(({ children }) => children.has(key))
      ?.children.get(key)
      ?.at(rest);
  }

  typeOf(key: string): SchemaType | undefined {
    return this.schema.paths[join(this.inner, key)];
  }

  private childAt(key: string): Shape | undefined {
    const type = this.typeOf(key);
    const schema = type && schemaOf(type);
    if (this.isMap) return schema && new Shape(schema, { name: this.name }, this.prototypes, this.nested);
    // A nested object has no type, and a map no schema. Any other path without a schema holds a plain value.
    if (type && !schema && type.instance !== 'Map') return undefined;

    const declared = this.prototypes.map((prototype): unknown =>
      Reflect.getMetadata('design:type', prototype, key),
    );
    const prefix = `${key}.`;
    const nested = Object.entries(this.nested)
      .filter(([path]) => path.startsWith(prefix))
      .map(([path, entityClass]) => [path.slice(prefix.length), entityClass] as const);
    return new Shape(
      schema ?? this.schema,
      { name: join(this.base?.name ?? this.name, key), inner: schema ? '' : join(this.inner, key) },
      prototypesOf([...declared, this.nested[key]]),
      Object.fromEntries(nested),
    );
  }
}

/** An array index, or one of `$`, `$[]` and `$[name]`. */
export function isPosition(key: string): boolean {
  return /^(\d+$|\$)/.test(key);
}

export function join(path: string, key: string): string {
  return path ? `${path}.${key}` : key;
}

function prototypesOf(classes: readonly unknown[]): object[] {
  return classes.flatMap((type) =>
    typeof type === 'function' && type.prototype ? [type.prototype as object] : [],
  );
}
