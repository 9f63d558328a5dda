// A condition refuses the bare number of an opaque ID, which could come from a request. But TypeORM itself loads
// relations by such numbers. This file tells the parameters that TypeORM sets from those that the app sets.
import type { DataSource, ObjectLiteral, QueryRunner } from 'typeorm';
import type { Builder, Relation } from './internals.js';

/** TypeORM starts the names of its own parameters so, except in its queries for relations. */
export const OWN_PARAMETER = 'orm_';

/** What TypeORM has set in each query for a relation. */
const ownParameters = new WeakMap<Builder, ObjectLiteral>();

export function isOwnParameter(builder: Builder, name: string, value: unknown): boolean {
  return name.startsWith(OWN_PARAMETER) || ownParameters.get(builder)?.[name] === value;
}

/** The builder in which TypeORM loads related rows. The app never sees it, so all its parameters will be TypeORM's. */
export function relationQuery(
  dataSource: DataSource,
  { propertyName: alias, inverseEntityMetadata: { target } }: Relation,
  runner: QueryRunner | undefined,
  given: Builder | undefined,
): Builder {
  // A lazy relation may be read after its entity's transaction has ended.
  const builder =
    given ?? dataSource.createQueryBuilder(target, alias, runner?.isReleased ? undefined : runner);
  ownParameters.set(builder, builder.expressionMap.parameters);
  return builder;
}

/** TypeORM shows each query for a relation's IDs to a function of the app. What is set before that is TypeORM's. */
export function watchRelationIds({ expressionMap }: Builder): void {
  // TypeORM 0.3 counts relations in the same way.
  const counts: typeof expressionMap.relationIdAttributes =
    Reflect.get(expressionMap, 'relationCountAttributes') ?? [];
  for (const attribute of [...expressionMap.relationIdAttributes, ...counts]) {
    const { relation, queryBuilderFactory: addConditions } = attribute;
    // These need no query.
    if (relation.isManyToOne || relation.isOneToOneOwner) continue;
    attribute.queryBuilderFactory = (query) => {
      ownParameters.set(query, { ...query.expressionMap.parameters });
      return addConditions?.(query) ?? query;
    };
  }
}
