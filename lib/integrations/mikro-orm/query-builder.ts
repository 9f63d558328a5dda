// The query builder has no hooks, and builds its SQL without waiting. So its inserts are checked, not filled.
import type { Dictionary, MikroORM } from '@mikro-orm/core';
import { emptyFieldsOf } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { entitiesOf, isInTable, marksOf } from './marks.js';
import { around, unsupported } from './patch.js';
import { isSqlDriver } from './stored.js';

type Merged = string[] | Dictionary | undefined;

export function watchQueryBuilders(orm: MikroORM): void {
  // MongoDB has none.
  if (!isSqlDriver(orm.em.getDriver())) return;
  let built = 0;
  around<[string, ...unknown[]], object>(
    orm.em.getDriver(),
    'createQueryBuilder',
    (create, entity, ...rest) => {
      built++;
      const builder = create(entity, ...rest);
      const meta = orm.getMetadata().find(entity);
      const marks = marksOf(meta).filter((mark) => meta && isInTable(meta, mark));
      if (marks.length === 0) return builder;

      let matched: unknown[] = [];
      around<[Dictionary | Dictionary[]], object>(builder, 'insert', (insert, rows) => {
        for (const row of [rows].flat()) {
          const byColumn = marks.filter(
            ({ prop }) => !prop.fieldNames.some((name) => name !== prop.name && name in row),
          );
          const [empty] = emptyFieldsOf(row, byColumn);
          if (empty)
            throw refusal(
              empty.field,
              'the query builder runs no hooks. Call ids.assign(rows, Class) first.',
            );
        }
        return insert(rows);
      });
      around<[unknown], object>(builder, 'onConflict', (onConflict, fields) => {
        matched = [fields].flat();
        return onConflict(fields);
      });
      around<[Merged], object>(builder, 'merge', (merge, fields) => {
        const mergesAll = !fields || (Array.isArray(fields) && fields.length === 0);
        const lost = mergesAll && marks.find(({ property }) => !matched.includes(property));
        if (lost) throw refusal(lost, 'merge() would overwrite the stored one. List the fields to merge.');
        return merge(fields);
      });
      return builder;
    },
  );

  const marked = entitiesOf(orm).find((meta) => marksOf(meta).length > 0);
  if (!marked) return;
  (orm.em.fork() as unknown as { createQueryBuilder(entity: unknown): object }).createQueryBuilder(
    marked.class,
  );
  if (built === 0) throw unsupported('makes query builders without its driver');
}
