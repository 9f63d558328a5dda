import {
  ChangeSetType,
  type EntityManager,
  type EventSubscriber,
  EventType,
  type FlushEventArgs,
  type MikroORM,
  type Platform,
  type UnitOfWork,
} from '@mikro-orm/core';
import { fillFields, fillKeys, gaplessOf, isEmpty, needsId, takeBack } from '../../entities/fill.js';
import { readOptions } from '../../entities/readers.js';
import type { IdService } from '../../entities/source.js';
import { lockDrafts, updateDrafts } from './drafts.js';
import {
  announceKey,
  type Created,
  type FlushInsert,
  hasParentTable,
  hookFlush,
  isInTable,
} from './internals.js';
import { blankMarksOf, type MarkRef, marksInTable, toDatabase } from './marks.js';
import type { UnstoredIn } from './transactions.js';

/**
 * Fills entities just before their rows are inserted: after their `beforeCreate` hooks, and inside the flush's
 * transaction. Were this not run, the driver's hook would refuse the empty fields.
 */
export class FlushSubscriber implements EventSubscriber {
  private readonly hooked = new WeakSet<UnitOfWork>();
  private readonly platform: Platform;

  constructor(
    orm: MikroORM,
    private readonly source: IdService,
    private readonly unstoredIn: UnstoredIn,
  ) {
    this.platform = orm.em.getPlatform();
    // Each fork has a unit of work of its own. This one shows at boot that they can be hooked.
    const em = orm.em.fork();
    this.onFlush({ em, uow: em.getUnitOfWork() });
  }

  onFlush({ em, uow }: FlushEventArgs): void {
    if (this.hooked.has(uow)) return;
    this.hooked.add(uow);
    const all = (): Created[] => uow.getChangeSets() as Created[];
    hookFlush(
      uow,
      (insert) => this.insert(em, all(), insert),
      async (update) => {
        await lockDrafts(em, all(), update);
        await updateDrafts(em, this.source, update, this.unstoredIn(update.ctx));
      },
    );
  }

  private async insert(em: EntityManager, all: Created[], insert: FlushInsert): Promise<void> {
    const { changeSets, ctx, run } = insert;
    const [first] = changeSets;
    // `em.insert` comes here too, outside a flush.
    if (!first || !all.some(({ entity }) => entity === first.entity)) return run();
    const own = changeSets.flatMap((changeSet) => this.emptyIn(changeSet)).filter(needsId);
    const unstored = this.unstoredIn(ctx);
    if (own.length > 0) {
      await lockDrafts(em, all, insert);
      const refs = [...own, ...(await this.joining(em, all, insert, own))];
      await fillFields(this.source, refs, { transaction: ctx, unstored });
      // The next try may be in another scope.
      for (const ref of refs.filter(({ field }) => field.readsObject && !field.when)) {
        const id: unknown = Reflect.get(ref.object, ref.field.property);
        unstored?.onRollback(() => takeBack(ref, id));
      }
    }
    for (const changeSet of changeSets) this.copyIds(changeSet);
    await run();
    unstored?.stored(
      changeSets.flatMap(({ entity, meta }) =>
        marksInTable(meta).map((field) => ({ object: entity, field })),
      ),
    );
  }

  /**
   * The fields of the flush's other classes that are filled in the same batch. Those of an entity with hooks wait for
   * its own insert, unless gapless numbers are due: class by class, two flushes could lock counters in opposite orders.
   */
  private async joining(
    em: EntityManager,
    all: Created[],
    insert: FlushInsert,
    own: MarkRef[],
  ): Promise<MarkRef[]> {
    const current = new Set(insert.changeSets);
    const others = all.filter((other) => other.type === ChangeSetType.CREATE && !current.has(other));
    const emptyIn = (changeSets: Created[]): MarkRef[] => changeSets.flatMap((other) => this.emptyIn(other));
    const isGapless = (refs: MarkRef[]): boolean => gaplessOf(this.source, refs).length > 0;
    if (!isGapless(own)) {
      const events = em.getEventManager();
      const free = emptyIn(others.filter(({ meta }) => !events.hasListeners(EventType.beforeCreate, meta)));
      const gapless = new Set(gaplessOf(this.source, free));
      return free.filter((ref) => !gapless.has(ref) && isReady(ref));
    }
    await fillKeys(this.source, own);
    const numbered = new Set(gaplessOf(this.source, emptyIn(others)).map(({ object }) => object));
    for (const other of others) if (numbered.has(other.entity)) await insert.runHooksEarly(other);
    await fillKeys(this.source, emptyIn(others));
    const mayChange = ({ entity, meta }: Created): boolean =>
      !numbered.has(entity) && em.getEventManager().hasListeners(EventType.beforeCreate, meta);
    return others.flatMap((other) =>
      this.emptyIn(other).filter((ref) => !ref.field.readsObject || (!mayChange(other) && isReady(ref))),
    );
  }

  /** An entity with several tables has a change set for each, and they share its key. */
  private emptyIn({ entity, meta }: Created): MarkRef[] {
    return blankMarksOf(entity, meta, this.platform).filter(
      ({ field: { prop } }) => isInTable(meta, prop) && !(prop.primary && hasParentTable(meta)),
    );
  }

  /** Puts an entity's new IDs in its row. */
  private copyIds(changeSet: Created): void {
    const { entity, meta, payload } = changeSet;
    for (const { property, prop } of marksInTable(meta)) {
      if (!isEmpty(Reflect.get(payload, property)) || isEmpty(Reflect.get(entity, property))) continue;
      const stored = toDatabase(prop, Reflect.get(entity, property), this.platform);
      Reflect.set(payload, property, stored);
      announceKey(changeSet, property, stored);
    }
  }
}

/** A scope may be the key of a parent that has none yet. Such a field waits for its own insert. */
function isReady(ref: MarkRef): boolean {
  try {
    readOptions(ref.field, ref.row ?? ref.object);
    return needsId(ref);
  } catch {
    return false;
  }
}
