import type { MikroORM } from '@mikro-orm/core';
import { misuse } from '../../entities/generated-id.decorator.js';
import type { IdGenService } from '../../nest/id-gen.service.js';
import { FlushSubscriber } from './flush.js';
import { marksOf } from './marks.js';
import { watchNativeWrites } from './native.js';

/** Makes an initialised MikroORM fill `@GeneratedId()` fields, in every fork of its entity manager. */
export function fillGeneratedIds<Orm extends MikroORM>(orm: Orm, ids: IdGenService): Orm {
  for (const meta of Object.values(orm.getMetadata().getAll())) {
    for (const { property, label } of marksOf(meta)) {
      if (meta.embeddable) throw misuse(label, 'fields of a MikroORM embeddable are not filled.');
      // The query builder has no hooks, and the database would give its rows 1, 2, 3 without a word.
      if (meta.properties[property]!.autoincrement) {
        throw misuse(label, 'MikroORM makes this column auto-increment. Give it { autoincrement: false }.');
      }
    }
  }
  const subscriber = new FlushSubscriber(ids);
  orm.em.getEventManager().registerSubscriber(subscriber);
  // Forks with `freshEventManager` start from the configuration.
  orm.config.set('subscribers', [...orm.config.get('subscribers'), subscriber]);
  watchNativeWrites(orm, ids);
  return orm;
}
