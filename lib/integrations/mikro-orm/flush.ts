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
import { holdRows, isOpen, updateDrafts } from './drafts.js';
import {
  announceKey,
  type Change,
  type FlushWrite,
  hasParentTable,
  hookFlush,
  isInTable,
  type UnstoredIn,
} from './internals.js';
import { blankMarksOf, type MarkRef, marksInTable, toDatabase } from './marks.js';

/**
 * Fills entities just before their rows are inserted: after their `beforeCreate` hooks, and inside the flush's
 * transaction. If MikroORM ever passes this by, `NativeWrites` refuses the empty fields.
 */
export class FlushSubscriber implements EventSubscriber {
  private readonly hooked = new WeakSet<UnitOfWork>();
  /** The updates of drafts that have been numbered with the rest of their flush. */
  private readonly numbered = new WeakSet<Change>();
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
    const unwritten = (): Change[] => (uow.getChangeSets() as Change[]).filter(({ persisted }) => !persisted);
    hookFlush(
      uow,
      (write) => this.insert(em, unwritten(), write),
      (write) => this.update(em, unwritten(), write),
    );
  }

  private async insert(em: EntityManager, unwritten: Change[], write: FlushWrite): Promise<void> {
    const { changeSets, ctx, run } = write;
    const [first] = changeSets;
    // `em.insert` comes here too, outside a flush.
    if (!first || !unwritten.some(({ entity }) => entity === first.entity)) return run();
    const own = this.emptyIn(changeSets).filter(needsId);
    if (gaplessOf(this.source, own).length > 0 || this.draftsIn(unwritten).length > 0) {
      await this.fillFlush(em, unwritten, write, own);
    } else if (own.length > 0) {
      // The IDs of later classes come in the same batch, unless a hook may yet set them.
      const later = this.emptyIn(laterThan(write, unwritten).filter((other) => !hasCreateHooks(em, other)));
      const gapless = new Set(gaplessOf(this.source, later));
      await this.fill([...own, ...later.filter((ref) => !gapless.has(ref) && isReady(ref))], ctx);
    }
    for (const changeSet of changeSets) this.copyIds(changeSet);
    await run();
    this.unstoredIn(ctx)?.stored(
      changeSets.flatMap(({ entity, meta }) =>
        marksInTable(meta).map((field) => ({ object: entity, field })),
      ),
    );
  }

  private async update(em: EntityManager, unwritten: Change[], write: FlushWrite): Promise<void> {
    const isAlone = laterThan(write, unwritten).every((other) => !isOpen(other) && !isInsert(other));
    if (!isAlone && this.draftsIn(unwritten).length > 0) await this.fillFlush(em, unwritten, write, []);
    await updateDrafts(em, this.source, write, this.unstoredIn(write.ctx));
  }

  /**
   * Takes all gapless numbers of the flush at once, for its new rows and its drafts. Class by class, two flushes could
   * lock counters in opposite orders. The hooks of those entities run first, because they may set a scope.
   */
  private async fillFlush(
    em: EntityManager,
    unwritten: Change[],
    write: FlushWrite,
    own: MarkRef[],
  ): Promise<void> {
    const { ctx } = write;
    const later = laterThan(write, unwritten);
    const drafts = new Set(ctx && this.draftsIn(unwritten));
    for (const draft of drafts) this.numbered.add(draft);
    const gapless = new Set(gaplessOf(this.source, this.emptyIn(later)).map(({ object }) => object));
    const isEarly = (other: Change): boolean => gapless.has(other.entity) || drafts.has(other);
    // Keys come first, because a hook or a scope may read them. An early hook may still set its entity's own.
    const settled = later.filter((other) => !isEarly(other) || !hasCreateHooks(em, other));
    await fillKeys(this.source, [...own, ...this.emptyIn(settled)]);
    for (const other of later.filter(isEarly)) await write.runHooksEarly(other);
    await fillKeys(this.source, this.emptyIn(later));
    // A field that reads its entity must wait for its own write, if a hook may still change that entity.
    const joining = later.flatMap((other) => {
      const mayChange = !isEarly(other) && hasCreateHooks(em, other);
      return this.emptyIn([other]).filter((ref) => !ref.field.readsObject || (!mayChange && isReady(ref)));
    });
    const held = ctx && drafts.size > 0 ? await holdRows(em, [...drafts], ctx, this.unstoredIn(ctx)) : [];
    await this.fill([...own, ...joining, ...held.filter(isReady)], ctx);
  }

  private async fill(refs: MarkRef[], ctx: object | undefined): Promise<void> {
    const unstored = this.unstoredIn(ctx);
    await fillFields(this.source, refs, { transaction: ctx, unstored });
    // After a rollback the entity may be flushed again, in another scope.
    for (const ref of refs.filter(({ field }) => field.readsObject && !field.when)) {
      const id: unknown = Reflect.get(ref.object, ref.field.property);
      unstored?.onRollback(() => takeBack(ref, id));
    }
  }

  private draftsIn(changeSets: Change[]): Change[] {
    return changeSets.filter((changeSet) => isOpen(changeSet) && !this.numbered.has(changeSet));
  }

  /** The empty fields of the new rows. An entity with several tables has a change set for each, and they share its key. */
  private emptyIn(changeSets: Change[]): MarkRef[] {
    return changeSets
      .filter(isInsert)
      .flatMap(({ entity, meta }) =>
        blankMarksOf(entity, meta, this.platform).filter(
          ({ field: { prop } }) => isInTable(meta, prop) && !(prop.primary && hasParentTable(meta)),
        ),
      );
  }

  /** Puts an entity's new IDs in its row. */
  private copyIds(changeSet: Change): void {
    const { entity, meta, payload } = changeSet;
    for (const { property, prop } of marksInTable(meta)) {
      if (!isEmpty(Reflect.get(payload, property)) || isEmpty(Reflect.get(entity, property))) continue;
      const stored = toDatabase(prop, Reflect.get(entity, property), this.platform);
      Reflect.set(payload, property, stored);
      announceKey(changeSet, property, stored);
    }
  }
}

function isInsert({ type }: Change): boolean {
  return type === ChangeSetType.CREATE;
}

function hasCreateHooks(em: EntityManager, { meta }: Change): boolean {
  return em.getEventManager().hasListeners(EventType.beforeCreate, meta);
}

function laterThan({ changeSets }: FlushWrite, unwritten: Change[]): Change[] {
  const current = new Set(changeSets);
  return unwritten.filter((changeSet) => !current.has(changeSet));
}

/** A scope may be the key of a parent that has none yet. Such a field waits for its own write. */
function isReady(ref: MarkRef): boolean {
  try {
    readOptions(ref.field, ref.row ?? ref.object);
    return needsId(ref);
  } catch {
    return false;
  }
}
