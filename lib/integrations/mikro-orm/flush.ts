import {
  type ChangeSet,
  ChangeSetType,
  type EntityMetadata,
  type EventSubscriber,
  EventType,
  type FlushEventArgs,
  helper,
  type Platform,
} from '@mikro-orm/core';
import { fillFields, isEmpty } from '../../entities/fill.js';
import { readOptions } from '../../entities/readers.js';
import type { IdService } from '../../entities/source.js';
import { emptyMarksOf, isInTable, type Mark, type MarkRef, marksOf, toDatabase } from './marks.js';
import { around } from './patch.js';
import type { Transactions } from './transactions.js';

type Created = ChangeSet<object>;
/** Stands for a key in the rows that refer to it, until the key is known. */
type Identifier = { setValue(key: unknown): void };
type Insert = [changeSets: Created[], options?: { ctx?: object }, withSchema?: boolean];

/**
 * Fills entities just before their rows are inserted: after every `beforeCreate` hook, and inside the flush's
 * transaction. No event comes that late. Were this hook not run, the driver would refuse the empty fields.
 */
export class FlushSubscriber implements EventSubscriber {
  private readonly watched = new WeakSet<object>();

  constructor(
    private readonly source: IdService,
    private readonly transactions: Transactions,
  ) {}

  onFlush({ em, uow }: FlushEventArgs): void {
    const persister = uow.getChangeSetPersister();
    if (this.watched.has(persister)) return;
    this.watched.add(persister);
    around<Insert, Promise<void>>(persister, 'executeInserts', async (insert, ...args) => {
      const [changeSets, options, withSchema] = args;
      const all = uow.getChangeSets() as Created[];
      // It calls itself again for each schema, and `em.insert` calls it outside a flush.
      if (withSchema || !all.some(({ entity }) => entity === changeSets[0]?.entity)) return insert(...args);
      const platform = em.getPlatform();
      const emptyIn = ({ entity, meta }: Created): MarkRef[] =>
        emptyMarksOf(entity, meta, platform).filter(({ field }) => isDrawnFor(meta, field));
      const refs = changeSets.flatMap(emptyIn);
      if (refs.length > 0) {
        // The flush's other entities join the batch, unless a hook may still change them.
        const current = new Set(changeSets);
        const others = all.filter(
          (other) =>
            other.type === ChangeSetType.CREATE &&
            !current.has(other) &&
            !em.getEventManager().hasListeners(EventType.beforeCreate, other.meta),
        );
        await this.fill([...refs, ...others.flatMap(emptyIn).filter(isReady)], options?.ctx);
      }
      for (const changeSet of changeSets) copyIds(changeSet, platform);
      await insert(...args);
      this.transactions
        .unstoredIn(options?.ctx)
        .stored(
          changeSets.flatMap(({ entity, meta }) => marksOf(meta).map((field) => ({ object: entity, field }))),
        );
    });
  }

  private async fill(refs: MarkRef[], ctx: object | undefined): Promise<void> {
    await fillFields(this.source, refs, { transaction: ctx, unstored: this.transactions.unstoredIn(ctx) });
    // A rollback gives a gapless number back, and the next try may be in another scope.
    const bound = refs.filter(({ field }) => field.readsObject || this.source.describe(field.tag).gapless);
    this.transactions.onRollback(ctx, () => {
      for (const { object, field } of bound) Reflect.set(object, field.property, undefined);
    });
  }
}

/** An entity with several tables has a change set for each, and they share its key. */
function isDrawnFor(meta: EntityMetadata, mark: Mark): boolean {
  return isInTable(meta, mark) && !(mark.prop.primary && Reflect.get(meta, 'tptParent'));
}

/** A scope may be the key of a parent that has none yet. Such a field waits for its own insert. */
function isReady({ field, row, object }: MarkRef): boolean {
  try {
    readOptions(field, row ?? object);
    return true;
  } catch {
    return false;
  }
}

/** Puts an entity's new IDs in its row, and passes a new key on to the rows that refer to it. */
function copyIds({ entity, meta, payload }: Created, platform: Platform): void {
  for (const { property, prop } of marksOf(meta).filter((mark) => isInTable(meta, mark))) {
    if (!isEmpty(Reflect.get(payload, property))) continue;
    const stored = toDatabase(prop, Reflect.get(entity, property), platform);
    Object.assign(payload, { [property]: stored });
    const identifiers: (Identifier | undefined)[] = [helper(entity).__identifier].flat();
    identifiers[meta.primaryKeys.findIndex((key) => key === property)]?.setValue(stored);
  }
}
