import { ChangeSetType, type EventArgs, type EventSubscriber, type FlushEventArgs } from '@mikro-orm/core';
import {
  emptySlotsOf,
  fetchIds,
  fillSlot,
  fillSlots,
  type IdSource,
  type Slot,
  type Value,
} from '../../entities/assign.js';
import { marksOf } from './marks.js';

/**
 * `beforeCreate` is where MikroORM passes a new key on to the rows that refer to it, but it runs for one
 * entity after another. So the IDs of a whole flush are fetched ahead of it, in one batch.
 */
export class FlushSubscriber implements EventSubscriber {
  private readonly fetched = new WeakMap<object, [Slot, Value][]>();

  constructor(private readonly source: IdSource) {}

  async onFlush({ uow }: FlushEventArgs): Promise<void> {
    const created = uow.getChangeSets().filter(({ type }) => type === ChangeSetType.CREATE);
    const slots = created.flatMap(({ entity, meta }) => emptySlotsOf(entity, marksOf(meta)));
    for (const [slot, id] of await fetchIds(this.source, slots)) {
      this.fetched.set(slot.object, [...(this.fetched.get(slot.object) ?? []), [slot, id]]);
    }
  }

  async beforeCreate({ entity, meta }: EventArgs<object>): Promise<void> {
    // Last first: after a failed flush, the latest fetch is the one that read the present scope.
    for (const [slot, id] of this.fetched.get(entity)?.reverse() ?? []) fillSlot(slot, id);
    this.fetched.delete(entity);
    // Another subscriber's onFlush may have added this entity after the fetch.
    await fillSlots(this.source, emptySlotsOf(entity, marksOf(meta)));
  }
}
