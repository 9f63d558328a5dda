import { checkCollation, MYSQL_COLLATION } from '../../entities/columns.js';
import { type FieldRef, fillFields, needsId, readingOf } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import type { UnstoredNumbers } from '../../entities/unstored.js';
import { type Create, storedDay } from './creates.js';
import { withDefaults } from './drafts.js';
import type { Model, RawClient } from './internals.js';
import type { Mark, Marks } from './marks.js';

export interface Ref extends FieldRef {
  field: Mark;
  create: Create;
}

/** Refuses the rows of a call if they no longer fit the IDs that they were given. */
type Recheck = (refs: Ref[]) => void;

export class Filler {
  private readonly collationsChecked = new Set<Mark>();

  constructor(
    private readonly client: RawClient,
    private readonly provider: string,
    private readonly marks: Marks,
    private readonly ids: IdService,
  ) {}

  /** Fills all rows of one call in one batch. */
  async fill(refs: Ref[], transaction: RawClient | undefined, unstored?: UnstoredNumbers): Promise<Recheck> {
    const empty = refs.filter(needsId);
    for (const { field, create } of empty) {
      if (!field.gapless) continue;
      if (create.mayBeSkipped) {
        throw refusal(
          field,
          'upsert, connectOrCreate and skipDuplicates would waste a gapless number. Use create.',
        );
      }
      if (!transaction) {
        throw refusal(
          field,
          'a gapless number needs a transaction. Write inside $transaction(async (tx) => ...).',
        );
      }
    }
    for (const { field, create } of refs) {
      if (field.needsCase && !this.collationsChecked.has(field))
        await this.checkColumn(create.model, field, transaction);
    }
    await fillFields(this.ids, empty, { transaction, unstored });

    // A later extension may add a row with no ID, or change what an ID's scope or date was read from.
    const scoped = empty.filter(({ field }) => field.readsObject);
    const [ids, readings] = [new Set(scoped.map(idOf)), new Set(scoped.map(idWithReading))];
    const isLost = (ref: Ref): boolean =>
      needsId(ref) || (ids.size > 0 && ids.has(idOf(ref)) && !readings.has(idWithReading(ref)));
    return (later) => {
      const lost = later.find(isLost);
      if (lost) throw changedLater(lost.field);
    };
  }

  refsOf(creates: Create[]): Ref[] {
    const refs: Ref[] = [];
    for (const create of creates) {
      for (const field of this.marks.get(create.model) ?? []) {
        const dayOf = field.date && ((date: Date | string) => storedDay(create, date));
        const willStore = field.when && withDefaults(create.model);
        if (field.fill)
          refs.push({ object: create.data, field, create, isKey: field.isKey, dayOf, willStore });
      }
    }
    return refs;
  }

  /** A Prisma schema cannot name a collation, so the database is asked before the first write. */
  private async checkColumn(model: Model, mark: Mark, transaction: RawClient | undefined): Promise<void> {
    if (this.provider === 'mysql') {
      const rows = await (transaction ?? this.client).$queryRawUnsafe(
        MYSQL_COLLATION,
        null,
        model.table,
        mark.column,
      );
      for (const { name } of rows as { name: string | null }[]) checkCollation(mark, name ?? '');
    }
    this.collationsChecked.add(mark);
  }
}

export function changedLater(field: Mark): Error {
  return refusal(field, 'a later extension changed its row. Add generatedIds() last.');
}

function idOf({ object, field }: Ref): string {
  return `${field.label} ${String(Reflect.get(object, field.property))}`;
}

function idWithReading(ref: Ref): string {
  return `${idOf(ref)} ${readingOf(ref)}`;
}
