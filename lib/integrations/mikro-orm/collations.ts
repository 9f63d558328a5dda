import type { EntityMetadata, MikroORM } from '@mikro-orm/core';
import { checkCollation, MYSQL_COLLATION, needsCase } from '../../entities/columns.js';
import { misuse } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { sqlTypeOf } from './columns.js';
import { entitiesOf } from './internals.js';
import { type Mark, marksOf } from './marks.js';

export type CheckTable = (meta: EntityMetadata, options: { ctx?: object; schema?: string }) => Promise<void>;

/**
 * Refuses columns that would take `a` and `A` for one ID. The boot checks what the entities declare. What it
 * returns checks the table itself, before the first write.
 */
export function checkCollations(orm: MikroORM, source: IdService): CheckTable {
  const isMySql = /mysql|maria/i.test(orm.em.getPlatform().constructor.name);
  const unchecked = new Map<EntityMetadata, Mark[]>();
  for (const meta of entitiesOf(orm)) {
    const marks = marksOf(meta).filter((mark) => needsCase(mark, source.describe(mark.tag), sqlTypeOf(mark)));
    for (const mark of marks) {
      const sqlType = sqlTypeOf(mark);
      const declared =
        (Reflect.get(mark.prop, 'collation') as string | undefined) ??
        /\bcollate\W+(\w+)/i.exec(sqlType)?.[1] ??
        /binary|citext/i.exec(sqlType)?.[0] ??
        orm.config.get('collate');
      if (declared) checkCollation(mark, declared);
      else if (isMySql) {
        throw misuse(
          mark.label,
          "its IDs differ by case, which MySQL's default collation ignores. Declare the column as " +
            "{ columnType: 'varchar(64) collate utf8mb4_bin' }, or store the number in a bigint column.",
        );
      }
    }
    if (isMySql && marks.length > 0) unchecked.set(meta, marks);
  }

  return async (meta, { ctx, schema }) => {
    for (const mark of unchecked.get(meta) ?? []) {
      const params = [schema ?? meta.schema ?? null, meta.root.tableName, mark.prop.fieldNames[0]];
      const rows = await orm.em.getConnection('write').execute(MYSQL_COLLATION, params, 'all', ctx);
      for (const { name } of rows as { name: string | null }[]) checkCollation(mark, name ?? '');
    }
    unchecked.delete(meta);
  };
}
