import type { MikroORM } from '@mikro-orm/core';
import { misuse } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { checkCollations } from './collations.js';
import { mapColumns } from './columns.js';
import { FlushSubscriber } from './flush.js';
import { entitiesOf, followTransactions, hookQueryBuilders, hookWrites, isSqlDriver } from './internals.js';
import { marksOf } from './marks.js';
import { builderChecksFor, NativeWrites } from './native.js';

export { IdColumnType } from './types.js';

/** Makes an initialised MikroORM fill `@GeneratedId()` fields, in every fork of its entity manager. */
export function fillGeneratedIds<Orm extends MikroORM>(orm: Orm, ids: IdService): Orm {
  for (const meta of entitiesOf(orm)) {
    for (const { prop, label, when } of marksOf(meta)) {
      if (meta.embeddable) throw misuse(label, 'fields of a MikroORM embeddable are not filled.');
      if (when && (!prop.nullable || prop.primary || !isSqlDriver(orm.em.getDriver())))
        throw misuse(label, 'with when, it needs a SQL column that is nullable.');
      // Raw SQL has no hooks, and the database would give its rows 1, 2, 3 without a word.
      if (prop.autoincrement) {
        throw misuse(label, 'MikroORM makes this column auto-increment. Give it { autoincrement: false }.');
      }
    }
  }
  const checkTable = checkCollations(orm, ids);
  mapColumns(orm, ids);
  const unstoredIn = followTransactions(orm);
  const subscriber = new FlushSubscriber(orm, ids, unstoredIn);
  orm.em.getEventManager().registerSubscriber(subscriber);
  // Forks with `freshEventManager` start from the configuration.
  orm.config.set('subscribers', [...orm.config.get('subscribers'), subscriber]);
  hookWrites(orm, new NativeWrites(orm, ids, checkTable, unstoredIn));
  const marked = entitiesOf(orm).find((meta) => marksOf(meta).length > 0);
  if (marked) hookQueryBuilders(orm, marked, (meta) => builderChecksFor(orm, meta));
  return orm;
}
