// A generated client carries its models, and the text of its schema. Neither is public, so both are checked.
import { z } from 'zod';
import { unsupportedOrm } from '../../entities/internals.js';
import type { IdGenError } from '../../errors.js';

const dbName = z.string().nullish();
const CLIENT = z.object({
  _activeProvider: z.string(),
  _engineConfig: z.object({ inlineSchema: z.string() }),
  _runtimeDataModel: z.object({
    models: z.record(
      z.string(),
      z.object({
        dbName,
        fields: z.array(z.object({ name: z.string(), kind: z.string(), type: z.string(), dbName })),
      }),
    ),
  }),
});

export interface Field {
  name: string;
  column: string;
  /** `BigInt`, `String`, ..., or the model of a relation. */
  type: string;
  isRelation: boolean;
  /** The rest of its line in the schema, without strings and comments. */
  attributes: string;
}

export interface Model {
  name: string;
  table: string;
  fields: ReadonlyMap<string, Field>;
}

export interface Schema {
  provider: string;
  models: ReadonlyMap<string, Model>;
}

export function schemaOf(client: unknown): Schema {
  const { data } = CLIENT.safeParse(client);
  if (!data) throw unsupported('does not describe its models');
  const text = data._engineConfig.inlineSchema.replace(/"(?:\\.|[^"\\\n])*"|\/\/.*|\/\*[^]*?\*\//g, '');
  const blocks = new Map(
    [...text.matchAll(/^\s*(?:model|view)\s+(\S+)\s*\{([^}]*)/gm)].map(([, name, body]) => [name, body]),
  );
  const models = Object.entries(data._runtimeDataModel.models).map(([name, model]): [string, Model] => {
    const lines = new Map(
      [...(blocks.get(name) ?? '').matchAll(/^\s*(\S+)(.*)/gm)].map(([, field, rest]) => [field, rest]),
    );
    const fields = model.fields.map(({ name: field, kind, type, dbName }): [string, Field] => {
      const attributes = lines.get(field);
      if (attributes === undefined) throw unsupported(`has no ${name}.${field} in the text of its schema`);
      return [
        field,
        { name: field, column: dbName ?? field, type, isRelation: kind === 'object', attributes },
      ];
    });
    return [name, { name, table: model.dbName ?? name, fields: new Map(fields) }];
  });
  return { provider: data._activeProvider, models: new Map(models) };
}

/** The model that a relation leads to. */
export function relatedModel({ models }: Schema, model: Model, name: string): Model | undefined {
  const field = model.fields.get(name);
  return field?.isRelation ? models.get(field.type) : undefined;
}

/** The field that a foreign key refers to. */
export function referenceOf({ models }: Schema, model: Model, key: Field): [Model, Field] | undefined {
  for (const { attributes, type } of model.fields.values()) {
    const listOf = (name: string): string[] =>
      new RegExp(`\\b${name}\\s*:\\s*\\[?([^\\])]*)`)
        .exec(attributes)?.[1]
        ?.split(',')
        .map((part) => part.trim()) ?? [];
    const target = models.get(type);
    const field = target?.fields.get(listOf('references')[listOf('fields').indexOf(key.name)] ?? '');
    if (target && field) return [target, field];
  }
  return undefined;
}

export function unsupported(finding: string): IdGenError {
  return unsupportedOrm('Prisma client', finding);
}
